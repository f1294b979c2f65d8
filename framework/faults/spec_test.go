package faults

import (
	"math"
	"strings"
	"testing"

	"k8s.io/utils/ptr"
)

func TestValidate(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		spec Spec
		want string // empty for a good spec
	}{
		{Spec{Type: StopNodes, Count: 1}, ""},
		{Spec{Type: RemoveNodes, Fraction: 1, LabelSelector: "a in (b)"}, ""},
		{Spec{Type: TaintNodes, Name: "n", Taint: "example.com/a=b:NoExecute"}, ""},
		{Spec{Type: StopComponent, Component: "kube-apiserver"}, ""},
		{Spec{Type: StopComponent, Component: "controllerManager"}, ""},
		{Spec{}, "must be stopNodes"},
		{Spec{Type: StopNodes}, "needs a count"},
		{Spec{Type: DeletePods, Namespace: "a", Selector: " "}, "needs a count"},
		{Spec{Type: StopNodes, Count: -1}, "negative"},
		{Spec{Type: StopNodes, Count: 1, Duration: -1}, "negative"},
		{Spec{Type: StopNodes, Count: 1, Fraction: 0.5}, "not both"},
		{Spec{Type: StopNodes, Selector: "a", LabelSelector: "b"}, "not both"},
		{Spec{Type: StopNodes, Fraction: 50}, "at most 1"},
		{Spec{Type: StopNodes, Fraction: math.NaN()}, "at most 1"},
		{Spec{Type: StopNodes, Name: "n", Count: 1}, "no room"},
		{Spec{Type: StopNodes, Selector: "a in"}, `selector "a in"`},
		{Spec{Type: CordonNodes, Count: 1, Taint: "a:NoSchedule"}, "cordonNodes takes no taint"},
		{Spec{Type: TaintNodes, Count: 1, Taint: "a=b"}, "must end in"},
		{Spec{Type: TaintNodes, Count: 1, Taint: "a b:NoSchedule"}, "taint key"},
		{Spec{Type: AddNodes}, "needs a count"},
		{Spec{Type: AddNodes, Count: 1, Labels: map[string]string{"a": "b c"}}, "label value"},
		{Spec{Type: AddNodes, Count: 1, Labels: map[string]string{"plimsoll.dev/simulated": "no"}}, "reserved"},
		{Spec{Type: DeletePods, Count: 1}, "needs a namespace"},
		{Spec{Type: DeleteLeaseHolder, Name: "l", Namespace: "a", PodNamespace: "../b"}, "podNamespace"},
		{Spec{Type: StopComponent, Component: "etcd"}, "must be apiserver"},
		{Spec{Type: KillProcess, Process: "p", Lease: "a/b", AfterWrites: 2}, ""},
		{Spec{Type: KillProcess}, "needs a process"},
		{Spec{Type: KillProcess, Process: "p", Lease: "b"}, "NAMESPACE/NAME"},
		{Spec{Type: KillProcess, Process: "p", Lease: "a/b", Replica: ptr.To(0)}, "not both"},
		{Spec{Type: PauseProcess, Process: "p", AfterWrites: 1}, "takes no afterWrites"},
		{Spec{Type: APITraffic, Process: "p"}, "needs a delay"},
		{Spec{Type: APITraffic, Process: "p", FailRate: 50}, "at most 1"},
		{Spec{Type: APITraffic, Process: "p", FailRate: 1, Code: 200}, "from 400"},
		{Spec{Type: APITraffic, Process: "p", Delay: 1, Code: 500}, "needs a failRate"},
		{Spec{Type: KillProcess, Process: "p", After: &Match{Verb: "create", Resource: "widgets.example.com/status"}}, ""},
		{Spec{Type: KillProcess, Process: "p", After: &Match{}}, "after: give a verb"},
		{Spec{Type: KillProcess, Process: "p", After: &Match{Verb: "craete"}}, `did you mean "create"`},
		{Spec{Type: KillProcess, Process: "p", After: &Match{Verb: "list"}}, "a list is none"},
		{Spec{Type: KillProcess, Process: "p", After: &Match{Resource: "ConfigMap"}}, "plural in lower case"},
		{Spec{Type: KillProcess, Process: "p", After: &Match{Resource: "pods/stauts"}}, `did you mean "status"`},
		{Spec{Type: KillProcess, Process: "p", After: &Match{Nth: ptr.To(0)}}, "counts from 1"},
		{Spec{Type: KillProcess, Process: "p", After: &Match{Verb: "create"}, AfterWrites: 1}, "not both"},
		{Spec{Type: KillProcess, Process: "p", Match: &Match{Verb: "create"}}, "takes no match"},
		{Spec{Type: APITraffic, Process: "p", LoseReply: true}, ""},
		{Spec{Type: APITraffic, Process: "p", Match: &Match{Verb: "update", Nth: ptr.To(2)}, Code: 409}, ""},
		{Spec{Type: APITraffic, Process: "p", Match: &Match{Verb: "update", Nth: ptr.To(2)}, LoseReply: true, FailRate: 1, Code: 500}, ""},
		{Spec{Type: APITraffic, Process: "p", Match: &Match{Resource: "pods"}, WatchDelay: 1}, ""},
		{Spec{Type: APITraffic, Process: "p", Match: &Match{Verb: "patch", Resource: "pods/status"}, WatchDelay: 1}, ""},
		{Spec{Type: APITraffic, Process: "p", Match: &Match{Verb: "create"}}, "needs a delay"},
		{Spec{Type: APITraffic, Process: "p", Match: &Match{Verb: "create"}, Code: 409}, "meets no conflict"},
		{Spec{Type: APITraffic, Process: "p", Match: &Match{Verb: "get"}, LoseReply: true}, "a get is none"},
		{Spec{Type: APITraffic, Process: "p", Match: &Match{Verb: "list", Name: "a"}, Code: 500}, "has no name"},
		{Spec{Type: APITraffic, Process: "p", Match: &Match{Verb: "list"}, WatchDelay: 1}, "picks no watch"},
		{Spec{Type: APITraffic, Process: "p", Match: &Match{Resource: "pods/status"}, WatchDelay: 1}, "resource alone"},
		{Spec{Type: APITraffic, Process: "p", Match: &Match{Nth: ptr.To(1)}, CutWatches: true}, "acts at once"},
		{Spec{Type: APITraffic, Process: "p", Match: &Match{Nth: ptr.To(1)}, FailRate: 0.5}, "no share"},
		{Spec{Type: APITraffic, Process: "p", Match: &Match{Nth: ptr.To(1)}, LoseReply: true, Delay: 1}, "only one of"},
		{Spec{Type: APITraffic, Process: "p", LoseReply: true, Code: 429}, "500 or more"},
	} {
		if err := c.spec.Validate(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%#v: got %v, want %q", c.spec, err, c.want)
		}
	}
}

func TestFractionsRoundUp(t *testing.T) {
	t.Parallel()
	for fraction, want := range map[float64]int{1e-12: 1, 0.07: 7, 0.071: 8, 1: 100} {
		if got, err := choose(Spec{Fraction: fraction}, make([]int, 100), "nodes"); err != nil || len(got) != want {
			t.Errorf("%v of 100: got %d, %v", fraction, len(got), err)
		}
	}
}
