package hub

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	firstDelay = 25 * time.Millisecond
	retryLimit = time.Second
	// kindPollLimit paces the look-out for a kind that is not served yet, of which no event tells.
	kindPollLimit = 250 * time.Millisecond
	// cacheFillLimit is how long that look-out may go unanswered before it counts as blind.
	cacheFillLimit = 2 * kindPollLimit
	// unauthorizedLimit rides out a token that is being renewed.
	unauthorizedLimit = 8
)

// backoff paces the retries of one failing request.
type backoff struct {
	delay        time.Duration
	unauthorized int
}

// hopeless reports whether err will not go away by itself.
func (b *backoff) hopeless(err error) bool {
	if apierrors.IsUnauthorized(err) {
		b.unauthorized++
		return b.unauthorized >= unauthorizedLimit
	}
	b.unauthorized = 0
	return apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) || apierrors.IsMethodNotSupported(err)
}

// wait does not pause before the first retry, unless the server asked for that.
func (b *backoff) wait(ctx context.Context, err error, limit time.Duration, wake <-chan serverMark) {
	delay := min(b.delay, limit)
	b.delay = min(max(2*delay, firstDelay), limit)
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
		delay = max(delay, min(time.Duration(seconds)*time.Second, 5*time.Second))
	}
	select {
	case <-time.After(delay):
	case <-wake:
	case <-ctx.Done():
	}
}
