package conditions_test

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/conditions"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
)

// db returns a Database of a generation, with a condition that is True as of the observed one. 0 leaves that out.
func db(name string, generation int64, condition string, observed int64) *unstructured.Unstructured {
	u := objects.Custom("example.com", "Database", "shop", name, 1)
	u.SetGeneration(generation)
	if condition != "" {
		u.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": condition, "status": "True", "reason": "Because", "observedGeneration": observed}}}
	}
	return u
}

func TestConditionLatency(t *testing.T) {
	type history = []*unstructured.Unstructured
	staleStatus := db("a", 2, "Ready", 0)
	staleStatus.Object["status"].(map[string]any)["observedGeneration"] = int64(1)
	for name, c := range map[string]struct {
		config          conditions.Config
		before, seconds history
		verdict         reports.Verdict
		max             string
		expect, says    []string
	}{
		"from creation":             {seconds: history{db("a", 1, "", 0), db("a", 1, "Other", 1), db("a", 1, "Ready", 1)}, verdict: reports.Pass, max: "2s", expect: []string{"ready == 1"}},
		"from a new generation":     {before: history{db("a", 1, "Ready", 1)}, seconds: history{db("a", 2, "Ready", 1), db("a", 2, "Ready", 2)}, verdict: reports.Pass, max: "1s"},
		"from the first of two":     {seconds: history{db("a", 1, "", 0), db("a", 2, "", 0), db("a", 2, "Ready", 2)}, verdict: reports.Pass, max: "2s"},
		"stale condition":           {before: history{db("a", 1, "Ready", 1)}, seconds: history{db("a", 2, "Ready", 1)}, verdict: reports.Fail, max: "300s or more", says: []string{"shop/a: Ready=True is of generation 1, not 2"}},
		"stale status":              {before: history{staleStatus}, verdict: reports.Fail, expect: []string{"unfinished == 1"}},
		"no observed generation":    {before: history{db("a", 1, "Ready", 0)}, seconds: history{db("a", 2, "Ready", 0)}, verdict: reports.Pass, says: []string{"not timed"}},
		"there before the start":    {before: history{db("a", 1, "", 0)}, seconds: history{db("a", 1, "Ready", 1)}, verdict: reports.Pass, expect: []string{"ready == 1"}},
		"failed":                    {config: conditions.Config{FailedCondition: "Broken", Count: ptr.To(1)}, seconds: history{db("a", 1, "Broken", 1)}, verdict: reports.Fail, expect: []string{"failed == 1"}, says: []string{"Broken=True (Because)"}},
		"fewer than count":          {config: conditions.Config{Count: ptr.To(2)}, before: history{db("a", 1, "Ready", 1)}, verdict: reports.Fail, says: []string{"ready >= 2, found 1"}},
		"nothing":                   {verdict: reports.Inconclusive},
		"nothing, by name":          {config: conditions.Config{Name: "a", Count: ptr.To(0)}, verdict: reports.Fail},
		"nothing, as was asked for": {config: conditions.Config{Count: ptr.To(0)}, verdict: reports.Pass},
	} {
		t.Run(name, func(t *testing.T) {
			c.config.APIVersion, c.config.Kind = "example.com/v1", "Database"
			cluster, m := frameworktest.New(t), conditions.New(c.config)
			for _, u := range c.before {
				cluster.Apply(u)
			}
			cluster.Start(m)
			for _, u := range c.seconds {
				cluster.Advance(time.Second)
				cluster.Apply(u)
			}
			result := cluster.Gather(m)
			resulttest.Check(t, result, c.verdict, c.expect...)
			resulttest.Text(t, result, "latency.max", c.max)
			resulttest.Says(t, result, c.says...)
			resulttest.Declared(t, conditions.Methods()[0], result)
		})
	}
}

func TestDeletionsAndRelists(t *testing.T) {
	c, m := frameworktest.New(t), conditions.New(conditions.Config{APIVersion: "example.com/v1", Kind: "Database", FailedCondition: "Broken"})
	c.Start(m)
	c.Apply(db("pending", 1, "", 0), db("broken", 1, "Broken", 1))
	c.Delete(db("pending", 1, "", 0), db("broken", 1, "", 0))
	c.Disconnect()
	resulttest.Check(t, c.Gather(m), reports.Inconclusive)
	c.Apply(db("unseen", 1, "Ready", 1))
	c.Advance(3 * time.Second)
	c.Relist()
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Fail, "abandoned >= 1", "failed >= 1", "ready == 1", "unfinished == 0")
	resulttest.Text(t, result, "latency.max", "0s to 3s")
}

func TestAFailureThatCameAndWentUnseen(t *testing.T) {
	c, m := frameworktest.New(t), conditions.New(conditions.Config{APIVersion: "example.com/v1", Kind: "Database", FailedCondition: "Broken"})
	c.Apply(db("a", 1, "Ready", 1))
	c.Start(m)
	c.Disconnect()
	c.Apply(db("broken", 1, "Broken", 1))
	c.Delete(db("broken", 1, "", 0))
	c.Relist()
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Inconclusive)
	resulttest.Text(t, result, "failed", "0 or more")
}

func TestObjectsThatWereAllDeletedUnfinished(t *testing.T) {
	c, m := frameworktest.New(t), conditions.New(conditions.Config{APIVersion: "example.com/v1", Kind: "Database"})
	c.Start(m)
	c.Apply(db("a", 1, "", 0))
	c.Delete(db("a", 1, "", 0))
	resulttest.Check(t, c.Gather(m), reports.Inconclusive, "abandoned == 1")
	c.Apply(db("b", 1, "Ready", 1))
	c.Delete(db("b", 1, "", 0))
	resulttest.Check(t, c.Gather(m), reports.Pass)
}

func TestAGatherChecksItsParams(t *testing.T) {
	config := conditions.Config{APIVersion: "example.com/v1", Kind: "Database"}
	c, m := frameworktest.New(t), resulttest.NewCall(t, conditions.Methods()[0], config)
	c.Apply(db("a", 1, "", 0))
	c.Start(m)
	config.Count = ptr.To(-1)
	if result, err := m.GatherWith(t.Context(), config); err == nil {
		t.Errorf("a negative count gave %s", result.Verdict)
	}
}

func TestOnARealControlPlane(t *testing.T) {
	cluster := testcluster.New(t, clusters.Spec{Nodes: 1})
	client, namespace := objects.NewClient(t, cluster.Config()), testcluster.Namespace(t, cluster)
	config := conditions.Config{APIVersion: "example.com/v1", Kind: "Database", Count: ptr.To(3), Timeout: 2 * time.Minute}
	custom := resulttest.NewCall(t, conditions.Methods()[0], config)
	builtIn := conditions.New(conditions.Config{APIVersion: "apps/v1", Kind: "Deployment", Namespace: namespace, Condition: "Available"})
	resulttest.Start(t, cluster.Config(), custom, builtIn)

	client.Create(objects.Deployment(namespace, "web", 1))
	resulttest.Check(t, resulttest.Gather(t, builtIn), reports.Pass, "ready == 1", "latency.max < 5m")

	client.Define("example.com", "Database")
	var last *unstructured.Unstructured
	for i := range 3 {
		last = objects.Custom("example.com", "Database", namespace, fmt.Sprint("db", i), 1)
		client.Create(last)
		client.Patch(last, `status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`, "status")
	}
	result := resulttest.Gather(t, custom)
	resulttest.Check(t, result, reports.Pass, "ready == 3")
	if latency, _ := result.Metric("latency.p99"); latency.Samples != 3 {
		t.Errorf("%d samples", latency.Samples)
	}

	client.Patch(last, "spec: {size: 2}") // which no operator acts on
	config.Timeout = 200 * time.Millisecond
	result, err := custom.GatherWith(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	resulttest.Check(t, result, reports.Fail, "ready == 2", "unfinished == 1")
}
