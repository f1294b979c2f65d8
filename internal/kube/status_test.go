package kube

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestARefusedPatchGivesItsCauseWithoutTheObject(t *testing.T) {
	t.Parallel()
	const cause = `strict decoding error: unknown field "spec.tils"`
	// The API server's patch handler builds its refusal in this way.
	invalid := field.Invalid(field.NewPath("patch"), `{"spec":{"note":"a\": b","tils":3}}`, cause)
	status := apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{invalid}).ErrStatus
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	body, err := json.Marshal(status)
	if err != nil {
		t.Fatal(err)
	}
	err = refusalOf(&http.Response{StatusCode: int(status.Code), Body: io.NopCloser(strings.NewReader(string(body)))}, false)
	if want := "the patched object is invalid: " + cause; err.Error() != want || !apierrors.IsInvalid(err) {
		t.Errorf("got %q, want %q", err, want)
	}
}
