package objects

import (
	"context"
	"net/http"
)

// Timer times requests. Start is called at a request's first attempt, and stop when its last has ended.
type Timer interface {
	Start(verb, resource string) (stop func(Outcome))
}

// Outcome is how a request went.
type Outcome struct {
	// Errors has the status of each attempt that failed, or 0 if it got no reply.
	Errors  []int
	Retries int
	// Bytes is the size of a read's reply.
	Bytes int64
}

type timerKey struct{}

// Timed returns a context whose writes are timed. The reads that prepare a write are not.
func Timed(ctx context.Context, timer Timer) context.Context {
	return context.WithValue(ctx, timerKey{}, timer)
}

// startTimer returns nil for a request that is not timed.
func startTimer(ctx context.Context, r request) (stop func(Outcome)) {
	timer, ok := ctx.Value(timerKey{}).(Timer)
	if !ok {
		return nil
	}
	switch r.method {
	case http.MethodPost:
		return timer.Start("create", r.resource)
	case http.MethodPatch:
		return timer.Start("patch", r.resource)
	case http.MethodDelete:
		return timer.Start("delete", r.resource)
	}
	return nil
}

// note counts an attempt's error, unless it is an answer that a healthy cluster gives, and that the caller knows what to do with.
func (o *Outcome) note(err error) {
	if code := codeOf(err); err != nil && code != http.StatusNotFound && code != http.StatusConflict && !racing(err) {
		o.Errors = append(o.Errors, code)
	}
}
