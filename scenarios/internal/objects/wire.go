package objects

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

const protobufMagic = "k8s\x00"

// ErrNoAnswer marks a request that the cluster neither served nor refused.
var ErrNoAnswer = errors.New("the cluster gave no usable answer")

// encode gives protobuf for a type that has it, and JSON for any other.
func encode(r *Resource, object Object) (body []byte, contentType string, err error) {
	message, ok := object.(interface{ Marshal() ([]byte, error) })
	if !ok {
		body, err = json.Marshal(object)
		return body, asJSON, err
	}
	envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: r.APIVersion, Kind: r.Kind}}
	if envelope.Raw, err = message.Marshal(); err != nil {
		return nil, "", err
	}
	body = make([]byte, len(protobufMagic)+envelope.Size())
	_, err = envelope.MarshalToSizedBuffer(body[copy(body, protobufMagic):])
	return body, asProtobuf, err
}

func decode(body []byte, into interface{ Unmarshal([]byte) error }) error {
	message, ok := bytes.CutPrefix(body, []byte(protobufMagic))
	if !ok {
		return json.Unmarshal(body, into)
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(message); err != nil {
		return err
	}
	return into.Unmarshal(envelope.Raw)
}

func decodeMeta(body []byte) (*Meta, error) {
	var object metav1.PartialObjectMetadata
	if err := decode(body, &object); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	return &object.ObjectMeta, nil
}

// refusal turns an error reply into an error that package apierrors understands.
func refusal(code int, body []byte, secret bool) error {
	var status metav1.Status
	if decode(body, &status) != nil || status.Status != metav1.StatusFailure {
		status = metav1.Status{Message: fmt.Sprintf("%d %s", code, http.StatusText(code))}
	}
	status.Code = int32(code)
	if secret && (code == http.StatusBadRequest || code == http.StatusUnprocessableEntity || code == http.StatusInternalServerError ||
		strings.Contains(status.Message, "denied")) {
		status.Message = withoutValues(status)
	}
	return &apierrors.StatusError{ErrStatus: status}
}

var unknownField = regexp.MustCompile(`unknown field "[\w.]+"`)

// withoutValues keeps only the names of the fields at fault: servers and webhooks quote what they were sent.
func withoutValues(status metav1.Status) string {
	parts := append([]string{http.StatusText(int(status.Code))}, unknownField.FindAllString(status.Message, 5)...)
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			parts = append(parts, strings.TrimSpace(cause.Field+" "+string(cause.Type)))
		}
	}
	return strings.Join(parts, ": ") + " (the server's message is withheld, as it may quote the Secret)"
}

func codeOf(err error) int {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(status.ErrStatus.Code)
	}
	return 0
}

// passing reports whether the same request may fare better later.
func passing(err error) bool {
	code := codeOf(err)
	return code == 0 || code == http.StatusUnauthorized || code == http.StatusRequestTimeout ||
		code == http.StatusTooManyRequests || code >= http.StatusInternalServerError || retryable(err)
}

// retryable picks the refusals that come from a race with the cluster's own controllers or webhooks.
func retryable(err error) bool {
	switch text := err.Error(); codeOf(err) {
	case http.StatusConflict:
		return strings.Contains(text, "resourcequotas")
	case http.StatusForbidden:
		return strings.Contains(text, "error looking up service account") || strings.Contains(text, "status unknown for quota")
	case http.StatusInternalServerError:
		return strings.Contains(text, "failed calling webhook")
	}
	return false
}

func mayHaveActed(err error) bool {
	code := codeOf(err)
	return code >= http.StatusInternalServerError || code == 0 && !utilnet.IsConnectionRefused(err)
}

// Denied reports whether the run lacks the right to make a request.
func Denied(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), `" cannot `)
}
