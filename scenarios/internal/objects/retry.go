package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/plimsoll/plimsoll/internal/errs"
)

const (
	// denialPatience is how long a server that says it is ready gets to learn of the run's rights.
	denialPatience = 2 * time.Second
	// accountPatience is how long a pod waits for a ServiceAccount that no controller is bound to make.
	accountPatience = 5 * time.Second
)

// ErrNoAnswer marks a request that the cluster neither served nor refused.
var ErrNoAnswer = errors.New("the cluster gave no usable answer")

// do sends a request until it gets a lasting answer, and returns the body of a success.
func (c *Client) do(ctx context.Context, r request) ([]byte, error) {
	var last error
	var first, denied time.Time
	var outcome Outcome
	if stop := startTimer(ctx, r); stop != nil {
		defer func() { stop(outcome) }()
	}
	for backoff := firstBackoff; ; backoff, outcome.Retries = min(2*backoff, maxBackoff), outcome.Retries+1 {
		reply, retryAfter, err := c.attempt(ctx, r)
		if outcome.note(err); err == nil {
			return reply, nil
		}
		if r.doubt != nil && mayHaveActed(err) {
			*r.doubt = true
		}
		if codeOf(err) == 0 && ctx.Err() != nil {
			return nil, cutShort(ctx, last)
		}
		if r.once && mayHaveActed(err) {
			return nil, fmt.Errorf("%w, and the request is not safe to repeat: %w", ErrNoAnswer, err)
		}
		last, first = err, cmp.Or(first, time.Now())
		left := c.patience - time.Since(first)
		switch {
		case Denied(err) || r.method == http.MethodGet && apierrors.IsForbidden(err):
			if denied = cmp.Or(denied, time.Now()); c.denialStands(ctx, r, time.Since(denied)) {
				return nil, err
			}
		case LacksServiceAccount(err) && !strings.Contains(err.Error(), `serviceaccount "default"`):
			left = min(left, accountPatience-time.Since(first))
		case !unanswered(err) && !racing(err):
			return nil, err
		}
		if left <= 0 && unanswered(err) {
			return nil, fmt.Errorf("%w for %s: %w", ErrNoAnswer, c.patience, err)
		}
		if left <= 0 {
			return nil, err
		}
		if Sleep(ctx, min(max(backoff/2+rand.N(backoff/2), retryAfter), left)) != nil {
			return nil, cutShort(ctx, last)
		}
	}
}

// cutShort explains a request whose context ended. last is the latest error before that, if any.
func cutShort(ctx context.Context, last error) error {
	switch {
	case last == nil:
		return context.Cause(ctx)
	case unanswered(last) && !errors.Is(context.Cause(ctx), ErrNoAnswer):
		return fmt.Errorf("%w (%w): %w", ErrNoAnswer, context.Cause(ctx), last)
	}
	return fmt.Errorf("%w, after: %w", context.Cause(ctx), last)
}

// denialStands tells a right that the run lacks from a starting server, which denies everything until it has read its RBAC rules.
// Each right is waited for only once.
func (c *Client) denialStands(ctx context.Context, r request, lasted time.Duration) bool {
	right := r.method + " " + cmp.Or(r.right, r.path)
	if _, known := c.denied.Load(right); known {
		return true
	}
	if lasted < denialPatience {
		return false
	}
	_, _, err := c.attempt(ctx, request{method: http.MethodGet, path: "/readyz", accept: "*/*"})
	if ready := err == nil || apierrors.IsNotFound(err); !ready && lasted < defaultPatience-maxBackoff {
		return false
	}
	// The server may have become ready since it denied the request, which therefore gets one more try.
	c.denied.Store(right, true)
	return false
}

func codeOf(err error) int {
	if status, ok := errs.As[*apierrors.StatusError](err); ok {
		return int(status.ErrStatus.Code)
	}
	return 0
}

// unanswered reports whether the server, or the way to it, is in trouble.
func unanswered(err error) bool {
	switch code := codeOf(err); code {
	case 0, http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	default:
		return code >= http.StatusInternalServerError && code != http.StatusNotImplemented && !racing(err)
	}
}

// racing picks the refusals that come from a race with the cluster's own controllers or webhooks.
func racing(err error) bool {
	switch text := err.Error(); codeOf(err) {
	case http.StatusConflict:
		return strings.Contains(text, "resourcequotas")
	case http.StatusForbidden:
		return LacksServiceAccount(err) || strings.Contains(text, "status unknown for quota")
	case http.StatusInternalServerError:
		return strings.Contains(text, "failed calling webhook")
	}
	return false
}

// faultOfRequest recognises what the API server answers with a 500, although only another request can cure it.
func faultOfRequest(message string) bool {
	return slices.ContainsFunc([]string{
		"request is too large", "trying to send message larger than max", "denied the request",
		"does not contain declared merge key", "doesn't match $setElementOrder", "unknown patch type", "unable to find api field",
		"cannot restore ", "invalid patch merge strategy", "list element types are not identical", "cannot merge lists without merge key",
		"failed to create typed patch object", "failed to create typed live object", "resourceVersion should not be set",
	}, func(sign string) bool { return strings.Contains(message, sign) })
}

func mayHaveActed(err error) bool {
	code := codeOf(err)
	return code >= http.StatusInternalServerError && unanswered(err) || code == 0 && !utilnet.IsConnectionRefused(err)
}

// Denied reports whether the run lacks the right to make a request.
func Denied(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), `" cannot `)
}

// LacksServiceAccount reports whether a pod was refused because its ServiceAccount is not there.
func LacksServiceAccount(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "error looking up service account")
}
