package leases

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

// target is the count that one gather waits for.
type target struct {
	leases int
	// unsettled says why a workload gives no count yet.
	unsettled string
	workload  string
}

type workloadStatus struct {
	ready, wanted int64
	current       bool
}

var workloadView = framework.NewView(func(u *unstructured.Unstructured) workloadStatus {
	first := func(fallback int64, section string, fields ...string) int64 {
		for _, field := range fields {
			if n, ok, _ := unstructured.NestedInt64(u.Object, section, field); ok {
				return n
			}
		}
		return fallback
	}
	return workloadStatus{
		ready:   first(0, "status", "readyReplicas", "numberReady", "ready"),
		wanted:  first(first(1, "status", "desiredNumberScheduled"), "spec", "replicas"),
		current: first(u.GetGeneration(), "status", "observedGeneration") >= u.GetGeneration(),
	}
})

// newTarget starts watching the workload, if the count names one.
func newTarget(sources *fold.Sources, config Config) *target {
	w := config.Count.workload
	if w == nil {
		return &target{leases: config.Count.leases}
	}
	outsideApps := map[string]string{"ReplicationController": "v1", "Job": "batch/v1"}
	query := framework.Query{
		APIVersion: cmp.Or(w.APIVersion, outsideApps[w.Kind], "apps/v1"),
		Kind:       w.Kind, Namespace: cmp.Or(w.Namespace, config.Namespace), Name: w.Name,
	}
	const missing = "does not exist"
	t := &target{workload: fmt.Sprintf("%s %s/%s", w.Kind, query.Namespace, w.Name), unsettled: missing}
	fold.Watch(sources, workloadView, query, func(e fold.Change[workloadStatus]) {
		switch {
		case e.New == nil:
			t.unsettled = missing
		case !e.New.Value.current:
			t.unsettled = "has a status older than its spec"
		case e.New.Value.ready == 0 && e.New.Value.wanted > 0:
			// No leases for no replicas would pass before the workload has even started.
			t.unsettled = "has no ready replica"
		default:
			t.leases, t.unsettled = int(e.New.Value.ready), ""
		}
	})
	return t
}

func (t *target) metBy(valid int) bool { return t.unsettled == "" && valid == t.leases }
