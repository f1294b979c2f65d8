package faults

import (
	"testing"

	"github.com/plimsoll/plimsoll/framework/processes"
)

func TestWhatAMatchPicks(t *testing.T) {
	t.Parallel()
	status := processes.Request{Verb: "update", Group: "example.com", Resource: "widgets/status", Namespace: "shop", Name: "web"}
	lease := processes.Request{Verb: "update", Group: "coordination.k8s.io", Resource: "leases"}
	pod := processes.Request{Verb: "create", Resource: "pods", GenerateName: "web-"}
	for _, c := range []struct {
		match   Match
		request processes.Request
		want    bool
	}{
		{Match{Verb: "update", Resource: "widgets.example.com/status", Namespace: "shop", Name: "web"}, status, true},
		{Match{Resource: "widgets/status"}, status, true},
		{Match{Resource: "widgets"}, status, false},
		{Match{Resource: "widgets.example.org/status"}, status, false},
		{Match{Verb: "patch"}, status, false},
		{Match{Namespace: "other"}, status, false},
		{Match{Name: "other"}, status, false},
		{Match{Verb: "update"}, lease, false},
		{Match{}, lease, false},
		{Match{Resource: "leases"}, lease, true},
		{Match{Name: "web-"}, pod, true},
		{Match{Resource: "pods"}, processes.Request{Verb: "create", Resource: "pods", DryRun: true}, false},
		{Match{Verb: "create"}, processes.Request{Verb: "create", Group: "authentication.k8s.io", Resource: "tokenreviews"}, false},
	} {
		if got := c.match.picks(c.request); got != c.want {
			t.Errorf("%s picks %s: %t", c.match, c.request, got)
		}
	}
}

func TestNoBuiltInResourceIsANearMiss(t *testing.T) {
	t.Parallel()
	for _, resource := range []string{"endpoints", "ingresses", "networkpolicies", "storageclasses", "pods/binding", "jobsets", "workloads"} {
		if err := (Match{Resource: resource}).CheckResource(nil); err != nil {
			t.Error(err)
		}
	}
}
