package conditions_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/measurements/conditions"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
)

func phaseIs(phase string) string { return `object.?status.?phase.orValue("") == "` + phase + `"` }

func TestUntilWithMilestones(t *testing.T) {
	c, m := frameworktest.New(t), conditions.New(conditions.Config{
		APIVersion: "example.com/v1", Kind: "Database", Until: phaseIs("Bound"), FailedWhen: phaseIs("Lost"), Timeout: time.Minute,
		Milestones: &conditions.Milestones{"placed": phaseIs("Placed"), "seen": "has(object.status)", "never": "false"},
	})
	c.Start(m)
	c.Apply(db("a", 1, "", 0))
	for _, phase := range []string{"New", "Placed", "Placed", "Bound"} {
		c.Advance(time.Second)
		c.Apply(withStatus(t, "a", 1, "phase: "+phase))
	}
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Pass, "latency.max == 4s", "milestone.max{name=seen} == 1s", "milestone.max{name=placed} == 2s")
	resulttest.Text(t, result, "milestone.max{name=never}", "")
	resulttest.Says(t, result, "0 of 1 timed objects were seen to reach the milestone never")
	resulttest.Declared(t, conditions.Methods()[0], result)

	c.Apply(withStatus(t, "a", 2, "phase: New"))
	result = c.Gather(m)
	resulttest.Check(t, result, reports.Fail, "milestone.p50{name=seen} == 1s", "milestone.max{name=seen} == 1s")
	resulttest.Text(t, result, "milestone.max{name=placed}", "60s or more")
	resulttest.Says(t, result, `shop/a: object.status.phase="New"`)

	c.Apply(withStatus(t, "a", 2, "phase: Lost"))
	c.Delete(db("a", 2, "", 0))
	resulttest.Check(t, c.Gather(m), reports.Fail, "failed == 1", "milestone.max{name=placed} == 60s")
}

func TestExpressionsBesideConditions(t *testing.T) {
	c, m := frameworktest.New(t), conditions.New(conditions.Config{APIVersion: "example.com/v1", Kind: "Database", FailedWhen: phaseIs("Lost")})
	c.Start(m)
	c.Apply(db("a", 1, "", 0), db("a", 1, "Ready", 1))
	resulttest.Check(t, c.Gather(m), reports.Pass)
	c.Apply(db("a", 2, "Ready", 1))
	resulttest.Check(t, c.Gather(m), reports.Fail, "unfinished == 1")
	c.Apply(withStatus(t, "a", 2, `{phase: Lost, conditions: [{type: Ready, status: "True"}]}`))
	resulttest.Check(t, c.Gather(m), reports.Fail, "failed == 1")
}

func TestAnErrorInUntilEndsTheWaitWithNoPass(t *testing.T) {
	c, m := frameworktest.New(t), conditions.New(conditions.Config{APIVersion: "example.com/v1", Kind: "Database", Until: `object.status.phase == "Bound"`})
	c.Start(m)
	c.Apply(db("a", 1, "", 0))
	began := c.Now()
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Inconclusive)
	resulttest.Says(t, result, "until could not be evaluated for shop/a", "has()")
	if waited := c.Now().Sub(began); waited > 0 {
		t.Errorf("waited %v", waited)
	}
}

func TestExpressionsAreValidated(t *testing.T) {
	for want, config := range map[string]conditions.Config{
		"give condition or until":            {Condition: "Ready", Until: "true"},
		"give failedCondition or failedWhen": {FailedCondition: "Broken", FailedWhen: "true"},
		"milestones.a, column 7: undefined":  {Milestones: &conditions.Milestones{"a": "object.stats == 1"}},
		`milestone "a" needs`:                {Milestones: &conditions.Milestones{"a": ""}},
	} {
		config.APIVersion, config.Kind = "v1", "Pod"
		if err := config.Validate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
