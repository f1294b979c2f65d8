package objects

import (
	"context"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/internal/kube"
)

// Timer times requests. Start is called at a request's first attempt, and stop when its last attempt has ended.
type Timer interface {
	Start(verb, resource string) (stop func(RequestResult))
}

// RequestResult is how a request went.
type RequestResult struct {
	// Errors has the status of each attempt that failed, or 0 for an attempt that got no reply.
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

// startTimer starts to time a write, and returns its [kube.Request.Finished]. That is nil if ctx has no timer.
func startTimer(ctx context.Context, verb, resource string) func(kube.Attempts) {
	timer, ok := ctx.Value(timerKey{}).(Timer)
	if !ok {
		return nil
	}
	stop := timer.Start(verb, resource)
	return func(attempts kube.Attempts) {
		result := RequestResult{Retries: attempts.Retries}
		for _, err := range attempts.Failures {
			if !isRoutine(err) {
				result.Errors = append(result.Errors, kube.StatusCode(err))
			}
		}
		stop(result)
	}
}

// isRoutine picks the refusals that a healthy cluster gives, and that the caller knows what to do with.
func isRoutine(err error) bool {
	code := kube.StatusCode(err)
	return code == http.StatusNotFound || code == http.StatusConflict || kube.Racing(err) || isOtherObject(err)
}

// isOtherObject picks the refusal of a patch whose UID is not that of the object which now has the name.
func isOtherObject(err error) bool {
	cause, found := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid)
	return found && cause.Field == "metadata.uid"
}
