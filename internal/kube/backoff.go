package kube

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// The shortest and the longest pause between two attempts, unless the server asks for a longer one.
const (
	FirstPause   = 25 * time.Millisecond
	LongestPause = time.Second
)

// Backoff gives the pauses between the attempts of one request. Each is about twice the one before.
// The zero value is ready for use.
type Backoff struct {
	pause time.Duration
}

// Next returns the pause after an attempt that failed with err, which may be nil.
func (b *Backoff) Next(err error) time.Duration {
	const jitter = 0.25
	b.pause = min(max(2*b.pause, FirstPause), LongestPause)
	return max(min(wait.Jitter(b.pause, jitter), LongestPause), RetryAfter(err))
}

// RetryAfter is the pause that the server asked for in a refusal, or 0.
func RetryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return time.Duration(seconds) * time.Second
}
