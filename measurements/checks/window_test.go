package checks_test

import (
	"testing"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/measurements/checks"
	"github.com/plimsoll/plimsoll/reports"
)

func TestARuleOnChangesNeedsAWindow(t *testing.T) {
	for rule, want := range map[string]reports.Verdict{"oldObject == null": reports.Inconclusive, "object.spec.size < 5": reports.Pass} {
		c, method := frameworktest.New(t), checks.Methods()[0]
		c.Apply(db("a", 1))
		params, err := method.Bind(framework.FromConfig(checks.InvariantConfig{APIVersion: "example.com/v1", Kind: "Database", Rule: rule}))
		if err != nil {
			t.Fatal(err)
		}
		running, err := engine.Start(t.Context(), c.Env(), engine.Spec{Method: method, Params: params})
		if err != nil {
			t.Fatal(err)
		}
		response := engine.Gather(t.Context(), nil, engine.Request{Running: running, Params: params, JustStarted: true})[0]
		result := response.Result
		if response.Pending != nil {
			result = response.Pending.Resolve(t.Context())
		}
		if result.Verdict != want {
			t.Errorf("%s gave %s (%s), want %s", rule, result.Verdict, result.Reason, want)
		}
	}
}
