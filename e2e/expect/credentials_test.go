package expect_test

import (
	"context"
	"strings"
	"testing"

	"github.com/onsi/gomega/format"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/framework"
)

type idle struct{ framework.Measurement }

func (idle) Start(context.Context, *framework.Env) error { return nil }

func TestGomegaPrintsNoCredentials(t *testing.T) {
	t.Parallel()
	const token = "not-for-logs"
	k := expect.New(t, &rest.Config{Host: "http://127.0.0.1:0", BearerToken: token})
	for _, subject := range []any{k, k.Start(idle{})} {
		if text := format.Object(subject, 0); strings.Contains(text, token) || strings.Contains(text, "env:") {
			t.Errorf("the fields of a %T are printed", subject)
		}
	}
}
