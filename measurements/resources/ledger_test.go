package resources

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

func TestHolesInTheRecord(t *testing.T) {
	for name, test := range map[string]struct {
		gap    time.Duration
		spells []reports.BlindSpell
		reason string
	}{
		"none":        {gap: 20 * time.Second, spells: []reports.BlindSpell{{}}},
		"long gap":    {gap: 5 * time.Minute, reason: "no reading for 5m0s"},
		"lossy watch": {spells: []reports.BlindSpell{{Lossy: true}}, reason: "blind"},
	} {
		t.Run(name, func(t *testing.T) {
			l, now, id := newLedger(Config{}), time.Unix(1000, 0), containerID{"ns", "app", "main"}
			l.onPod(framework.Event[pod]{At: now, New: &framework.Object[pod]{Namespace: "ns", Name: "app", Value: pod{
				node: "n", containers: []containerStatus{{name: "init", ran: true, brief: true}, {name: "main", ran: true, running: true}},
			}}})
			held := map[*container]int64{}
			l.onScrape("n", map[containerID]reading{id: {memory: 1, stamp: 1}}, nil, now)
			l.awaits(held)
			l.onScrape("n", map[containerID]reading{id: {memory: 1, stamp: 2}}, nil, now.Add(test.gap))
			var result reports.Result
			l.report(&result, held, test.spells, now)
			memory, _ := result.Metric("memory.max")
			if whole := test.reason == ""; whole != (result.Verdict == reports.Pass) || whole != (memory.Range == nil) || !strings.Contains(result.Reason, test.reason) {
				t.Errorf("got %s (%s), memory %s", result.Verdict, result.Reason, memory.Text())
			}
		})
	}
}

func TestSimulated(t *testing.T) {
	for runtime, want := range map[string]bool{"containerd://2.1.0": false, "cri-o://1.34.0": false, "": true, "kwok-v0.8.0": true, "fakeRuntime://0.1.0": true} {
		node := &corev1.Node{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{ContainerRuntimeVersion: runtime}}}
		if simulated(node) != want {
			t.Errorf("runtime %q: simulated is %t", runtime, !want)
		}
		node.ObjectMeta = metav1.ObjectMeta{Annotations: map[string]string{"kwok.x-k8s.io/node": "fake"}}
		if !simulated(node) {
			t.Errorf("runtime %q: kwok's annotation went unseen", runtime)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, memory := range []string{"1e6", "0", "NaN", "+Inf", "-1", "x"} {
		f.Add("container_cpu_usage_seconds_total{pod=\"a\"} 1 5\ncontainer_memory_working_set_bytes{pod=\"a\"} " + memory + " 5\n")
	}
	f.Fuzz(func(t *testing.T, text string) {
		readings, _ := parse([]byte(text))
		for id, r := range readings {
			if !(r.memory > 0 && r.memory < 1e18 && r.cpuSeconds >= 0) {
				t.Errorf("%s: %+v", id, r)
			}
		}
	})
}
