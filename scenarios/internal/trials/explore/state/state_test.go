package state

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/scenarios/internal/ignore"
)

type object = map[string]any

// world plays one run of an operator, with all that Kubernetes and the operator leave to chance.
type world struct {
	*rand.Rand
	Observation
	byName map[string]object
}

func (w *world) suffix() string {
	var text []byte
	for range 5 {
		text = append(text, "bcdfghjklmnpqrstvwxz2456789"[w.IntN(27)])
	}
	return string(text)
}

func (w *world) time() string { return time.Unix(1e9+w.Int64N(2), 0).UTC().Format(time.RFC3339) }

func (w *world) shuffled(items ...any) []any {
	w.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func (w *world) create(kind string, metadata, rest object) object {
	if prefix, generated := metadata["generateName"].(string); generated {
		metadata["name"] = prefix + w.suffix()
	}
	metadata["uid"] = fmt.Sprintf("%08x-0000-4000-8000-%012x", w.Uint32(), w.Uint32())
	metadata["creationTimestamp"], metadata["resourceVersion"] = w.time(), fmt.Sprint(w.IntN(2))
	rest["kind"], rest["metadata"] = kind, metadata
	w.put(clusters.Created, rest)
	return rest
}

func (w *world) put(change clusters.ChangeType, o object) {
	data, _ := json.Marshal(o)
	var typed metav1.PartialObjectMetadata
	_ = json.Unmarshal(data, &typed)
	ref := clusters.ObjectRef{Kind: typed.Kind, Namespace: "shop-1", Name: typed.Name}
	if ref.Kind == "StatefulSet" {
		ref.Group = "apps"
	}
	w.Changes = append(w.Changes, clusters.Change{ObjectRef: ref, Type: change, Meta: typed.ObjectMeta})
	w.Objects[ref], w.byName[typed.Kind+"/"+typed.Name] = data, o
	if change == clusters.Deleted {
		delete(w.Objects, ref)
	}
}

// set removes the field if value is nil.
func (w *world) set(name string, value any, path ...string) {
	o := w.byName[name]
	parent, _, _ := unstructured.NestedFieldNoCopy(o, path[:len(path)-1]...)
	parent.(object)[path[len(path)-1]] = value
	w.put(clusters.Updated, o)
}

func ownedBy(apiVersion string, owner object) []any {
	meta := owner["metadata"].(object)
	return []any{object{"apiVersion": apiVersion, "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"], "controller": true}}
}

func (w *world) addPod() object {
	return w.create("Pod", object{"generateName": "web-", "ownerReferences": ownedBy("x/v1", w.byName["Shop/web"])}, object{
		"spec":   object{"nodeName": fmt.Sprint("node-", w.IntN(2)), "volumes": []any{object{"name": "kube-api-access-" + w.suffix()}}},
		"status": object{"podIP": fmt.Sprint("10.0.0.", w.IntN(2))},
	})
}

func play(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 1)), byName: map[string]object{}, Observation: Observation{
		Objects: map[clusters.ObjectRef]json.RawMessage{}, Initial: map[clusters.ObjectRef]json.RawMessage{},
		Nodes: map[string]bool{"node-0": true, "node-1": true}, Written: map[types.UID]bool{},
	}}
	generation := 1 + w.IntN(2)
	shop := w.create("Shop", object{"name": "web", "generation": generation, "finalizers": w.shuffled("a", "b")}, object{})
	owner := ownedBy("x/v1", shop)
	w.create("Service", object{"name": "web", "ownerReferences": owner, "annotations": object{"x.io/tier": "gold", "x.io/nonce": w.Int()}},
		object{"spec": object{"selector": object{"uid": owner[0].(object)["uid"]}, "ports": []any{object{"nodePort": 30000 + w.IntN(2)}}}})
	w.create("Secret", object{"name": "web"}, object{"data": object{"random": w.suffix(), "fixed": "aHVudGVyMg=="}})
	w.create("ConfigMap", object{"name": "web-" + w.suffix(), "ownerReferences": owner}, object{"data": object{fmt.Sprint(w.Int()): "x"}})
	set := w.create("StatefulSet", object{"name": "web", "annotations": object{"x.io/new": w.time()}}, object{"status": object{
		"replicas": 1, "updatedReplicas": 1, "currentReplicas": w.IntN(2), "currentRevision": fmt.Sprint("web-", w.IntN(2)),
	}})
	for range w.IntN(3) {
		w.create("Pod", object{"generateName": "db-", "ownerReferences": ownedBy("apps/v1", set)}, object{})
	}
	var pods []any
	for range 3 {
		pods = append(pods, w.addPod()["metadata"].(object)["name"])
	}
	w.set("Shop/web", object{
		"observedGeneration": generation, "pods": w.shuffled(pods...), "failed": []any{nil, 0}[w.IntN(2)],
		"pastExecutionTimeSeconds": w.IntN(2), "buildDuration": fmt.Sprint(w.IntN(2), "s"),
		"conditions": w.shuffled(object{"type": "Ready", "status": "True", "lastTransitionTime": w.time()}, object{"type": "Paid", "status": "True"}),
	}, "status")
	return w
}

// judge learns from three runs, and describes how another one differs.
func judge(t *testing.T, seed uint64, trial *world, rules ...string) (found []string) {
	t.Helper()
	runs := []*world{play(seed + 1), play(seed + 2), play(seed + 3)}
	seen := make([][]string, len(runs))
	for i, run := range runs {
		for _, change := range run.Changes {
			seen[i] = append(seen[i], change.Namespace, change.Name, change.Meta.GenerateName)
		}
	}
	names := LearnNames(seen)
	var snapshots []*Snapshot
	for _, run := range runs {
		snapshots = append(snapshots, names.Snapshot(run.Observation))
	}
	var ignored ignore.Rules
	for _, line := range rules {
		rule, err := ignore.Parse(line)
		if err != nil {
			t.Fatal(err)
		}
		ignored = append(ignored, rule)
	}
	norm, snapshot := Learn(snapshots, ignored), names.Snapshot(trial.Observation)
	for _, d := range slices.Concat(norm.Differences(snapshot), norm.Excess(snapshot)) {
		found = append(found, d.Describe(redact.New())+" # "+d.Ignore())
	}
	return found
}

// The world draws from only two times, nodes, addresses and ports. So three runs often agree on one, and only a mask can explain the fourth.
func TestChanceIsNeverADifference(t *testing.T) {
	t.Parallel()
	for seed := range uint64(60) {
		if found := judge(t, 4*seed, play(4*seed)); len(found) > 0 {
			t.Fatalf("seed %d: %q", 4*seed, found)
		}
	}
}

func TestEachPlantedDifferenceIsNamedFirstAndCanBeIgnored(t *testing.T) {
	t.Parallel()
	for want, plant := range map[string]func(*world){
		"Service shop-1/web has no metadata.ownerReferences, and has in every clean run": func(w *world) {
			w.set("Service/web", nil, "metadata", "ownerReferences")
		},
		"Service shop-1/web has metadata.annotations[x.io/tier] tin, and gold in every clean run": func(w *world) {
			w.set("Service/web", "tin", "metadata", "annotations", "x.io/tier")
		},
		"Service shop-1/web has no metadata.annotations[x.io/nonce], and has in every clean run": func(w *world) {
			w.set("Service/web", nil, "metadata", "annotations", "x.io/nonce")
		},
		"Secret shop-1/web has metadata.labels.stale yes, and has none in any clean run": func(w *world) {
			w.set("Secret/web", object{"stale": "yes"}, "metadata", "labels")
		},
		"StatefulSet shop-1/web has no metadata.annotations[x.io/new], and has in every clean run": func(w *world) {
			w.set("StatefulSet/web", nil, "metadata", "annotations")
		},
		"StatefulSet shop-1/web has no status.updatedReplicas, and has in every clean run": func(w *world) {
			w.set("StatefulSet/web", nil, "status", "updatedReplicas")
		},
		"Service shop-1/web has spec.selector.uid (the UID of Secret web), and (the UID of Shop web) in every clean run": func(w *world) {
			w.set("Service/web", w.byName["Secret/web"]["metadata"].(object)["uid"], "spec", "selector", "uid")
		},
		"Shop shop-1/web has status.conditions[Ready].status False, and True in every clean run": func(w *world) {
			ready := object{"type": "Ready", "status": "False", "lastTransitionTime": w.time()}
			w.set("Shop/web", []any{ready, object{"type": "Paid", "status": "True"}}, "status", "conditions")
		},
		"Shop shop-1/web has status.observedGeneration (behind), and (up to date) in every clean run": func(w *world) {
			w.set("Shop/web", 0, "status", "observedGeneration")
		},
		"Shop shop-1/web has metadata.finalizers a, and [a, b] in every clean run": func(w *world) {
			w.set("Shop/web", []any{"a"}, "metadata", "finalizers")
		},
		"Shop shop-1/web has metadata.deletionTimestamp (a time), and has none in any clean run": func(w *world) {
			w.set("Shop/web", w.time(), "metadata", "deletionTimestamp")
		},
		"Secret shop-1/web has data.fixed (withheld), and (withheld) in every clean run": func(w *world) {
			w.set("Secret/web", "c2VjcmV0", "data", "fixed")
		},
		"Secret shop-1/web does not exist, and does in every clean run":               func(w *world) { w.put(clusters.Deleted, w.byName["Secret/web"]) },
		"Secret shop-1/web-old exists, and no clean run has it":                       func(w *world) { w.create("Secret", object{"name": "web-old"}, object{}) },
		"Pod shop-1/web-* of Shop web exists 4 times, and 3 times in every clean run": func(w *world) { w.addPod() },
		"Pod shop-1/web-* was created 4 times, and 3 times in every clean run":        func(w *world) { w.put(clusters.Deleted, w.addPod()) },
		"Role shop-1/web has rules b, and a in every clean run": func(w *world) {
			w.Initial[clusters.ObjectRef{Kind: "Role", Namespace: "shop-1", Name: "web"}] = []byte(`{"metadata": {"name": "web"}, "rules": ["a"]}`)
			w.put(clusters.Updated, object{"kind": "Role", "metadata": object{"name": "web"}, "rules": []any{"b"}})
		},
	} {
		for seed := range uint64(3) {
			trial := play(4 * seed)
			plant(trial)
			found := append(judge(t, 4*seed, trial), "")
			got, rule, _ := strings.Cut(found[0], " # ")
			if got != want {
				t.Errorf("seed %d: got %q, want %q", 4*seed, found, want)
			} else if left := judge(t, 4*seed, trial, rule); len(left) > 0 {
				t.Errorf("seed %d: %q leaves %q", 4*seed, rule, left)
			}
		}
	}
}

func TestAChildOfADeletedOwnerDiffersOnlyIfItStays(t *testing.T) {
	t.Parallel()
	for want, collected := range map[int]bool{0: true, 1: false} {
		trial := play(0)
		owner := trial.create("Order", object{"name": "old"}, object{})
		trial.put(clusters.Deleted, owner)
		late := trial.create("Secret", object{"name": "late", "ownerReferences": ownedBy("x/v1", owner)}, object{})
		if collected {
			trial.put(clusters.Deleted, late)
		}
		if found := judge(t, 0, trial, "Order"); len(found) != want {
			t.Errorf("collected %t: got %q", collected, found)
		}
	}
}

func TestANamesRandomPartsAreKnownBeforeAndAfterItsCreate(t *testing.T) {
	long := strings.Repeat("a", 60) + "-"
	names := LearnNames([][]string{{"web-1-x7k2p", "db", long}, {"web-1-q9z4m", "db", long}})
	for _, c := range [][3]string{
		{"web-1-bbbbb", "", "web-1-*"},
		{"web-1-bbbbb", "web-1-", "web-1-*"},
		{"", "web-1-", "web-1-*"},
		{"dbq9z4m", "db", "db*"},
		{"web-1", "db-", "web-1"},
		{long[:58] + "q9z4m", long, long + "*"},
		{"db-0a1b2c3d-0000-4000-8000-0a1b2c3d4e5f", "", "db-*"},
	} {
		if got := names.Pattern(c[0], c[1]); got != c[2] {
			t.Errorf("%q: got %s", c, got)
		}
	}
}

func TestWritesToCopiesHaveOneEffect(t *testing.T) {
	effect := func(name, phase string) string {
		after := fmt.Sprintf(`{"metadata": {"name": %q}, "status": {"phase": %q, "of": %[1]q}}`, name, phase)
		return Names{}.Effect(clusters.ObjectRef{Name: name}, []byte(`{"status": {"phase": "New"}}`), []byte(after))
	}
	if a, b, c := effect("web-1", "Ready"), effect("web-22", "Ready"), effect("web-1", "Failed"); a != b || a == c {
		t.Errorf("got %q, %q and %q", a, b, c)
	}
}
