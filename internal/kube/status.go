package kube

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll/plimsoll/internal/errs"
)

// maxStatusSize leaves room for a message that quotes the largest object.
const maxStatusSize = 16 << 20

// refusalOf turns an error reply into an error that package apierrors understands.
func refusalOf(response *http.Response, secret bool) error {
	code := response.StatusCode
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxStatusSize)) // the code alone will do
	var status metav1.Status
	if err := Decode(body, &status); err != nil || status.Status != metav1.StatusFailure {
		status = statusFromCode(code) // a proxy has answered, or the body was cut off
	}
	if code == http.StatusInternalServerError && blamesRequest(status.Message) {
		code = http.StatusBadRequest
	}
	status.Code = int32(code)
	status.Message = withoutPatchedObject(status.Message)
	if secret && mayQuoteBody(status) {
		status.Message = messageWithoutValues(status)
	}
	if seconds, err := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32); err == nil {
		if status.Details == nil {
			status.Details = &metav1.StatusDetails{}
		}
		status.Details.RetryAfterSeconds = int32(seconds)
	}
	return &apierrors.StatusError{ErrStatus: status}
}

var patchedObject = regexp.MustCompile(`^\s*"" is invalid: patch: Invalid value: "(?:[^"\\]|\\.)*": `)

// withoutPatchedObject brings the cause of a patch's refusal to the front. The server quotes the whole patched object before it.
func withoutPatchedObject(message string) string {
	return patchedObject.ReplaceAllString(message, "the patched object is invalid: ")
}

func statusFromCode(code int) metav1.Status {
	generic := apierrors.NewGenericServerResponse(code, http.MethodGet, schema.GroupResource{}, "", "", 0, false)
	return metav1.Status{Reason: generic.ErrStatus.Reason, Message: fmt.Sprintf("%d %s", code, http.StatusText(code))}
}

// StatusCode returns the HTTP status of a refusal, and 0 for any other error.
func StatusCode(err error) int {
	if refusal, ok := errs.As[*apierrors.StatusError](err); ok {
		return int(refusal.ErrStatus.Code)
	}
	return 0
}

// blamesRequest recognises the mistakes in a request that the API server answers with a 500. No retry cures them.
func blamesRequest(message string) bool {
	signs := []string{
		"request is too large", "trying to send message larger than max", "denied the request",
		"does not contain declared merge key", "doesn't match $setElementOrder", "unknown patch type",
		"unable to find api field", "cannot restore ", "invalid patch merge strategy",
		"list element types are not identical", "cannot merge lists without merge key",
		"failed to create typed patch object", "failed to create typed live object", "resourceVersion should not be set",
	}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(message, sign) })
}

// mayQuoteBody picks the refusals in which servers and webhooks quote what they were sent.
func mayQuoteBody(status metav1.Status) bool {
	switch status.Code {
	case http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusInternalServerError:
		return true
	}
	return strings.Contains(status.Message, "denied")
}

var unknownField = regexp.MustCompile(`unknown field "[\w.]+"`)

// messageWithoutValues keeps only the names of the fields at fault.
func messageWithoutValues(status metav1.Status) string {
	parts := []string{http.StatusText(int(status.Code))}
	parts = append(parts, unknownField.FindAllString(status.Message, 5)...)
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			parts = append(parts, strings.TrimSpace(cause.Field+" "+string(cause.Type)))
		}
	}
	return strings.Join(parts, ": ") + " (the server's message is withheld, as it may quote the Secret)"
}
