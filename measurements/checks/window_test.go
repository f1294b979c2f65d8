package checks_test

import (
	"testing"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/measurements/checks"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
)

func TestARuleOnChangesNeedsAWindow(t *testing.T) {
	for rule, want := range map[string]reports.Verdict{"oldObject == null": reports.Inconclusive, "object.spec.size < 5": reports.Pass} {
		c, method := frameworktest.New(t), checks.Methods()[0]
		c.Apply(db("a", 1))
		call := resulttest.NewCall(t, method, checks.InvariantConfig{APIVersion: "example.com/v1", Kind: "Database", Rule: rule})
		call.JustStarted = true
		if err := call.Start(t.Context(), c.Env()); err != nil {
			t.Fatal(err)
		}
		if result := resulttest.Gather(t, call); result.Verdict != want {
			t.Errorf("%s gave %s (%s), want %s", rule, result.Verdict, result.Reason, want)
		}
	}
}
