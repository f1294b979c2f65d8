package objects

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const protobufMagic = "k8s\x00"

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
	if code == http.StatusInternalServerError && faultOfRequest(status.Message) {
		code = http.StatusBadRequest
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
