package conditions_test

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/measurements/conditions"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
)

var databases = conditions.Config{APIVersion: "example.com/v1", Kind: "Database", FailedCondition: "Broken"}

// withStatus returns a Database with a status in YAML.
func withStatus(t *testing.T, name string, generation int64, text string) *unstructured.Unstructured {
	t.Helper()
	u := db(name, generation, "", 0)
	var status any
	if err := yaml.Unmarshal([]byte(text), &status); err != nil {
		t.Fatal(err)
	}
	u.Object["status"] = status
	return u
}

func TestStatusAsOperatorsWriteIt(t *testing.T) {
	const ready = `conditions: [{type: Ready, status: "True"}]`
	for _, c := range []struct {
		status  string
		verdict reports.Verdict
		says    string
	}{
		{`{observedGeneration: "2", ` + ready + `}`, reports.Pass, ""},
		{`{observedGeneration: "1", ` + ready + `}`, reports.Fail, "of generation 1, not 2"},
		{`{observedGeneration: 0, ` + ready + `}`, reports.Fail, "of generation 0, not 2"},
		{`{observedGeneration: -1, ` + ready + `}`, reports.Fail, "of generation -1, not 2"},
		{`{observedGeneration: null, ` + ready + `}`, reports.Pass, ""},
		{`{observedGeneration: 7, ` + ready + `}`, reports.Inconclusive, "is 7, ahead of generation 2"},
		{`{observedGeneration: 1.5, ` + ready + `}`, reports.Inconclusive, "is 1.5, not a generation"},
		{`{observedGeneration: 6d8f7b, ` + ready + `}`, reports.Inconclusive, `is "6d8f7b", not a generation`},
		{`{observedGeneration: {spec: 1}, ` + ready + `}`, reports.Inconclusive, "not a generation"},
		{`conditions: [{type: Ready, status: "True", observedGeneration: "1"}]`, reports.Fail, "of generation 1, not 2"},
		{`{observedGeneration: 2, conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`, reports.Fail, "of generation 1"},
		{`{observedGeneration: 1, conditions: [{type: Ready, status: "True", observedGeneration: 2}]}`, reports.Inconclusive, "but status.observedGeneration is 1"},
		{`{observedGeneration: 1, conditions: [{type: Broken, status: "True", observedGeneration: 2}]}`, reports.Fail, "failed == 0"},
		{`conditions: [{type: Ready, status: true}]`, reports.Pass, ""},
		{`conditions: [{type: ready, status: "true"}]`, reports.Pass, ""},
		{`conditions: [{type: Ready, status: false}]`, reports.Fail, "Ready=False"},
		{`conditions: [{type: Ready, status: OK}]`, reports.Inconclusive, "is OK, not True, False or Unknown"},
		{`conditions: [{type: Ready}]`, reports.Inconclusive, "is null, not True"},
		{`conditions: [{type: Ready, status: "True"}, {type: Broken, status: true}]`, reports.Fail, "Broken=True"},
		{`conditions: [{type: Ready, status: "True"}, {type: Broken, status: 1}]`, reports.Inconclusive, "the status of Broken is 1"},
		{`conditions: [{type: Ready, status: "True"}, {type: Ready, status: "False"}]`, reports.Inconclusive, "both Ready=True and Ready=False"},
		{`conditions: [{type: Ready, status: "True"}, {type: Ready, status: "True"}]`, reports.Pass, ""},
		{`conditions: [{type: Ready, status: "False", observedGeneration: 1}, {type: Ready, status: "True", observedGeneration: 2}]`, reports.Pass, ""},
		{`conditions: [{type: Ready, status: "False", observedGeneration: 2}, {type: Ready, status: "True", observedGeneration: 1}]`, reports.Fail, "Ready=False"},
		{`conditions: {Ready: {status: "True"}}`, reports.Pass, ""},
		{`conditions: {Ready: true, Broken: true}`, reports.Fail, "Broken=True"},
		{`conditions: {type: Ready, status: "True"}`, reports.Pass, ""},
		{`conditions: [Ready]`, reports.Inconclusive, `the condition "Ready" has no type`},
		{`conditions: Ready`, reports.Inconclusive, "not a list"},
		{`Ready`, reports.Inconclusive, "not an object"},
	} {
		t.Run(c.status, func(t *testing.T) {
			cluster, m := frameworktest.New(t), conditions.New(databases)
			cluster.Apply(withStatus(t, "a", 2, c.status))
			cluster.Start(m)
			result := cluster.Gather(m)
			resulttest.Check(t, result, c.verdict)
			resulttest.Says(t, result, c.says)
		})
	}
}

func TestAFailureInAStallThatLeftNoTrace(t *testing.T) {
	c, m := frameworktest.New(t), conditions.New(databases)
	c.Apply(db("a", 1, "Ready", 1))
	c.Start(m)
	c.Hide(func() {
		c.Apply(db("broken", 1, "Broken", 1))
		c.Delete(db("broken", 1, "", 0))
	})
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Fail, "failed == 1")
	resulttest.Says(t, result, "shop/broken: Broken=True (Because), and was deleted")
}

func TestTimeSpentWaitingIsALowerBound(t *testing.T) {
	for name, end := range map[string]func(*frameworktest.Cluster){
		"deleted": func(c *frameworktest.Cluster) { c.Delete(db("stuck", 1, "", 0)) },
		"failed":  func(c *frameworktest.Cluster) { c.Apply(db("stuck", 1, "Broken", 1)) },
	} {
		t.Run(name, func(t *testing.T) {
			c, m := frameworktest.New(t), conditions.New(databases)
			c.Start(m)
			c.Apply(db("stuck", 1, "", 0), db("quick", 1, "", 0), db("quick", 1, "Ready", 1))
			c.Advance(6 * time.Second)
			end(c)
			c.Advance(time.Minute)
			resulttest.Text(t, c.Gather(m), "latency.max", "6s")
		})
	}
}

func TestEveryChangeWithNoSampleIsAccountedFor(t *testing.T) {
	c, m := frameworktest.New(t), conditions.New(databases)
	c.Apply(db("a", 1, "Ready", 1))
	c.Start(m)
	for generation := int64(2); generation <= 11; generation++ {
		c.Apply(db("a", generation, "Ready", (generation-2)/5*5+1))
		if generation%5 == 1 {
			c.Apply(db("a", generation, "Ready", generation))
		}
	}
	c.Apply(db("born ready", 1, "Ready", 1))
	resulttest.Says(t, c.Gather(m), "not sampled: 9 of 11 creations and new generations have no latency: "+
		"8 came while an earlier one of the same object was being timed; 1 were as wanted at once")
}
