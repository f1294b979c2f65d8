package hub

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll/plimsoll/internal/kube"
)

const (
	// kindPollPeriod is how often a kind that is not served yet is looked for. No event tells of a new kind.
	kindPollPeriod = 250 * time.Millisecond
	// cacheFillTime is how long the server may refuse the first list of a new kind before the stream counts as blind.
	cacheFillTime = 2 * kindPollPeriod
	// maxDenials outlasts a token that is being renewed, or rights that were only just granted.
	maxDenials = 8
	// maxRetryAfter bounds the pause that a server can ask for, as the stream is blind meanwhile.
	maxRetryAfter = 5 * time.Second
)

// streamRetry paces the requests of a stream that is failing. Unlike a single request, a stream has no time
// limit: it is retried until it is stopped. The zero value is ready for use.
type streamRetry struct {
	backoff kube.Backoff
	retried bool
	denials int
}

// permanent reports whether err will not go away by itself, so that whoever waits for the stream should be told.
func (r *streamRetry) permanent(err error, serverRestarting bool) bool {
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		r.denials++
		return r.denials >= maxDenials && !serverRestarting
	}
	r.denials = 0
	return kube.Malformed(err)
}

// pause waits before the next attempt: for at most longest, unless err asks for more, or until wake has a value.
// There is no pause before the first retry.
func (r *streamRetry) pause(ctx context.Context, err error, longest time.Duration, wake <-chan versionReading) {
	var pause time.Duration
	if r.retried {
		pause = min(r.backoff.Next(nil), longest)
	}
	r.retried = true
	pause = max(pause, min(kube.RetryAfter(err), maxRetryAfter))
	select {
	case <-time.After(pause):
	case <-wake:
	case <-ctx.Done():
	}
}
