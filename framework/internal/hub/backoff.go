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
	// denialLimit rides out a token that is being renewed, or rights that were only just granted.
	denialLimit = 8
	// restartLimit is how long after it was last unreachable a server may still be loading its RBAC rules.
	restartLimit = 15 * time.Second
)

// backoff paces the retries of one failing request.
type backoff struct {
	delay   time.Duration
	denials int
}

// hopeless reports whether err will not go away by itself.
func (b *backoff) hopeless(err error, restarting bool) bool {
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		b.denials++
		return b.denials >= denialLimit && !restarting
	}
	b.denials = 0
	return apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) || apierrors.IsMethodNotSupported(err)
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
