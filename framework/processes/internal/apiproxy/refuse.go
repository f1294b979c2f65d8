package apiproxy

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// statusOf has the reason by which clients tell the kind of an error with that code.
func statusOf(code int, message string) metav1.Status {
	status := apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", "", 0, false).Status()
	status.Message = message
	return status
}

// injectedStatus words a fault's error as the API server does, since some controllers read the message.
func injectedStatus(code int, req Request) metav1.Status {
	const injected = "a fault of Plimsoll's failed this request"
	switch {
	case code == http.StatusConflict && req.Writes():
		modified := errors.New("the object has been modified; please apply your changes to the latest version and try again")
		return apierrors.NewConflict(req.groupResource(), req.Name, modified).Status()
	case code == http.StatusInternalServerError:
		return apierrors.NewInternalError(errors.New(injected)).Status()
	case code == http.StatusGatewayTimeout:
		return apierrors.NewTimeoutError("request did not complete within requested timeout - context deadline exceeded", 0).Status()
	}
	return statusOf(code, injected)
}

func withType(status metav1.Status) *metav1.Status {
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return &status
}

// refuse answers as the API server would.
func refuse(w http.ResponseWriter, status metav1.Status) {
	w.Header().Set("Content-Type", "application/json")
	if status.Code == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(withType(status)) // the caller may have left
}

// replaceReply puts an error in the place of the server's reply. With a Retry-After, client-go would send the write again by itself.
func replaceReply(response *http.Response, status metav1.Status) {
	_ = response.Body.Close()
	data, _ := json.Marshal(withType(status)) // a Status always encodes
	response.StatusCode = int(status.Code)
	response.Header = http.Header{"Content-Type": {"application/json"}}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
}
