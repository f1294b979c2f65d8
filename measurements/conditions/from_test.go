package conditions_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/measurements/conditions"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
)

// phases moves databases through phases on a fake cluster.
type phases struct {
	*frameworktest.Cluster
	t *testing.T
}

// after lets some seconds pass, and then gives a database a phase. Its label env is its name up to a dash.
func (p phases) after(seconds int, name, phase string) {
	p.Advance(time.Duration(seconds) * time.Second)
	object := withStatus(p.t, name, 1, "phase: "+phase)
	env, _, _ := strings.Cut(name, "-")
	object.SetLabels(map[string]string{"env": env})
	p.Apply(object)
}

func recovery() conditions.Config {
	return conditions.Config{APIVersion: "example.com/v1", Kind: "Database", From: phaseIs("Lost"), Until: phaseIs("Back"), Timeout: time.Minute}
}

func byEnv() conditions.Config {
	return conditions.Config{
		APIVersion: "example.com/v1", Kind: "Database", Until: phaseIs("Up"), GroupBy: "object.metadata.labels.env", Timeout: time.Minute,
	}
}

func TestFromStartsTheClockEachTime(t *testing.T) {
	c, m := phases{frameworktest.New(t), t}, conditions.New(recovery())
	c.after(0, "a", "Up")
	c.Start(m)
	c.after(9, "untouched", "Up")
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Inconclusive)
	resulttest.Says(t, result, "from turned true of no Database")

	c.after(9, "a", "Lost")
	c.after(1, "a", "Starting")
	c.after(1, "a", "Lost") // the time runs from the first
	c.after(1, "a", "Back")
	c.after(9, "a", "Up")
	c.after(9, "a", "Lost")
	c.after(1, "a", "Back")
	c.after(9, "a", "Up")
	result = c.Gather(m)
	resulttest.Check(t, result, reports.Pass, "latency.max == 3s", "latency.p50 == 1s", "latency.mean == 2s", "ready == 1")
	resulttest.Declared(t, conditions.Methods()[0], result)

	c.after(0, "a", "Lost")
	result = c.Gather(m)
	resulttest.Check(t, result, reports.Fail, "unfinished == 1")
	resulttest.Text(t, result, "latency.mean", "21.3s or more")
}

func TestWithFromACountIsOfObjectsThatHaveRecovered(t *testing.T) {
	config := recovery()
	config.From, config.Count = `object.status.phase != "Up"`, ptr.To(2)
	c, m := phases{frameworktest.New(t), t}, conditions.New(config)
	c.after(0, "before", "Back")
	c.Start(m)
	c.after(1, "a", "Lost")
	c.after(1, "a", "Back")
	c.after(1, "before", "Back")
	resulttest.Check(t, c.Gather(m), reports.Fail, "ready == 1")
}

func TestAStartInAGapIsNeverMissed(t *testing.T) {
	for last, want := range map[string]reports.Verdict{"Back": reports.Pass, "Starting": reports.Inconclusive} {
		c, m := phases{frameworktest.New(t), t}, conditions.New(recovery())
		c.after(0, "b", "Up")
		c.Start(m)
		c.after(0, "a", "Lost")
		c.after(1, "a", "Back")
		c.Disconnect()
		c.after(0, "b", "Lost")
		c.after(30, "b", last)
		c.Relist()
		c.after(100, "b", "Back")
		result := c.Gather(m)
		resulttest.Check(t, result, want)
		resulttest.Text(t, result, "latency.max", "1s to 30s")
		resulttest.Text(t, result, "latency.mean", "0s to 30s")
	}
}

func TestGroups(t *testing.T) {
	config := byEnv()
	config.Milestones = &conditions.Milestones{"placed": phaseIs("Placed")}
	c, m := phases{frameworktest.New(t), t}, conditions.New(config)
	c.Start(m)
	for _, name := range []string{"dev-1", "dev-2", "prod-1", "prod-2"} {
		c.after(0, name, "New")
	}
	c.after(1, "dev-1", "Up")
	c.after(1, "prod-1", "Placed")
	c.after(0, "dev-2", "Up")
	c.after(2, "prod-1", "Up")
	resulttest.Text(t, c.Gather(m), "latency.mean{group=prod}", "34s or more")
	c.Delete(db("prod-2", 1, "", 0))
	resulttest.Check(t, c.Gather(m), reports.Pass,
		"latency.mean{group=dev} == 1.5s", "latency.max{group=dev} == 2s", "latency.mean{group=prod} == 34s",
		"milestone.p50{name=placed,group=prod} == 2s")

	c.Apply(db("unlabelled", 1, "", 0), withStatus(t, "unlabelled", 1, "phase: Up"))
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Inconclusive)
	resulttest.Says(t, result, "groupBy could not be evaluated for shop/unlabelled")
}

func TestASlowGroupCannotHideAmongTooMany(t *testing.T) {
	c, m := phases{frameworktest.New(t), t}, conditions.New(byEnv())
	c.Start(m)
	for i := range 1000 {
		name := fmt.Sprint("g", i)
		c.after(0, name, "New")
		c.after(1+i/999*9, name, "Up")
	}
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Pass, "latency.p50 <= 10s")
	if len(result.Metrics) > 1100 {
		t.Errorf("there are %d metrics", len(result.Metrics))
	}
	limit, _ := reports.ParseExpectation("latency.p50 < 5s")
	if check := limit.Check(result.Metrics); check.Verdict != reports.Inconclusive {
		t.Errorf("a limit that the last group breaks gives %s", check.Verdict)
	}
}

func TestAGroupIsNoCredential(t *testing.T) {
	config := conditions.Config{APIVersion: "v1", Kind: "Secret", GroupBy: "object.data.a"}
	if err := config.Validate(); !strings.Contains(fmt.Sprint(err), "credential") {
		t.Errorf("got %v", err)
	}
}
