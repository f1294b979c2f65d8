package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/times"
)

const (
	// DefaultRetryTime is how long a request is retried, from its first failure.
	DefaultRetryTime = 25 * time.Second
	// denialRetryTime is how long a server that says it is ready gets to learn of the user's rights.
	denialRetryTime = 2 * time.Second
	// accountRetryTime is how long a pod waits for a ServiceAccount that no controller is bound to make.
	accountRetryTime = 5 * time.Second
)

// Attempts tells how the attempts of one request went.
type Attempts struct {
	// Failures has the error of each attempt that failed.
	Failures []error
	// Retries counts the attempts after the first.
	Retries int
}

// Do sends a request until it succeeds, the server refuses it for good, or the client's retry time is over.
// The error is [ErrNoAnswer] if the server neither served nor refused the request.
func (c *Client) Do(ctx context.Context, request Request) (Reply, error) {
	retry := retrier{
		limit:         c.retryFor,
		notIdempotent: request.NotIdempotent,
		isRead:        request.Method == http.MethodGet,
		denialIsFinal: func(lasted time.Duration) bool { return c.denialIsFinal(ctx, request, lasted) },
	}
	var reply Reply
	err := retry.run(ctx, func() (err error) {
		reply, err = c.Once(ctx, request)
		return err
	})
	if request.Finished != nil {
		request.Finished(retry.attempts)
	}
	reply.Uncertain = slices.ContainsFunc(retry.attempts.Failures, mayHaveActed)
	return reply, err
}

// Retry repeats a call of one of client-go's clients, by the rules of [Client.Do], for no longer than limit.
// The call must be safe to repeat. An error that comes neither from the server nor from the network is returned at once.
func Retry(ctx context.Context, limit time.Duration, call func() error) error {
	retry := retrier{limit: limit, denialIsFinal: func(lasted time.Duration) bool { return lasted >= denialRetryTime }}
	var callersOwn error
	err := retry.run(ctx, func() error {
		err := call()
		if err != nil && StatusCode(err) == 0 && !fromNetwork(err) {
			callersOwn = err
			return nil
		}
		return err
	})
	return cmp.Or(callersOwn, err)
}

func fromNetwork(err error) bool {
	_, isNetError := errs.As[net.Error](err)
	return isNetError || utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err) || errors.Is(err, ErrNoAnswer)
}

// retrier holds the retry rules, and applies them to one request.
type retrier struct {
	limit                 time.Duration
	notIdempotent, isRead bool
	// denialIsFinal is asked after each denial, with the time since the first one.
	denialIsFinal func(lasted time.Duration) bool

	attempts                  Attempts
	backoff                   Backoff
	firstFailure, firstDenial time.Time
}

func (r *retrier) run(ctx context.Context, attempt func() error) error {
	var previous error
	for {
		err := attempt()
		if err == nil {
			return nil
		}
		r.attempts.Failures = append(r.attempts.Failures, err)
		if StatusCode(err) == 0 && ctx.Err() != nil {
			return interrupted(ctx, previous)
		}
		if r.notIdempotent && mayHaveActed(err) {
			return fmt.Errorf("%w, and the request is not safe to repeat: %w", ErrNoAnswer, err)
		}
		left := r.timeLeft(err)
		if left <= 0 && Unanswered(err) {
			return fmt.Errorf("%w for %s: %w", ErrNoAnswer, r.limit, err)
		}
		if left <= 0 {
			return err
		}
		if !times.Sleep(ctx, min(r.backoff.Next(err), left)) {
			return interrupted(ctx, err)
		}
		previous = err
		r.attempts.Retries++
	}
}

// timeLeft says for how much longer a request that has just failed with err is retried.
func (r *retrier) timeLeft(err error) time.Duration {
	r.firstFailure = cmp.Or(r.firstFailure, time.Now())
	limit := r.limit
	switch {
	case Denied(err), r.isRead && apierrors.IsForbidden(err):
		r.firstDenial = cmp.Or(r.firstDenial, time.Now())
		if r.denialIsFinal(time.Since(r.firstDenial)) {
			return 0
		}
	case LacksServiceAccount(err) && !strings.Contains(err.Error(), `serviceaccount "default"`):
		limit = min(limit, accountRetryTime)
	case !Unanswered(err) && !Racing(err):
		return 0
	}
	return limit - time.Since(r.firstFailure)
}

// interrupted explains a request whose context ended. last is the latest failure before that, if there was one.
func interrupted(ctx context.Context, last error) error {
	cause := context.Cause(ctx)
	switch {
	case last == nil:
		return cause
	case Unanswered(last) && !errors.Is(cause, ErrNoAnswer):
		return fmt.Errorf("%w (%w): %w", ErrNoAnswer, cause, last)
	}
	return fmt.Errorf("%w, after: %w", cause, last)
}

// denialIsFinal tells a right that the user lacks from a server that is starting, which denies everything until it
// has read its RBAC rules. The client waits for each right only once.
func (c *Client) denialIsFinal(ctx context.Context, request Request, lasted time.Duration) bool {
	right := request.Method + " " + cmp.Or(request.Collection, request.Path)
	if _, known := c.missingRights.Load(right); known {
		return true
	}
	if lasted < denialRetryTime {
		return false
	}
	lastChance := lasted >= DefaultRetryTime-LongestPause
	if c.ready(ctx) || lastChance {
		// The server may have become ready since it denied the request, so only the next denial is final.
		c.missingRights.Store(right, true)
	}
	return false
}

func (c *Client) ready(ctx context.Context) bool {
	_, err := c.Once(ctx, Request{Method: http.MethodGet, Path: "/readyz", Accept: "*/*"})
	return err == nil || apierrors.IsNotFound(err)
}
