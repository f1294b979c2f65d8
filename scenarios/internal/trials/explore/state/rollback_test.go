package state

import (
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

func TestOnlyARollbackOfTheFaultsOwnObjectIsExcused(t *testing.T) {
	t.Parallel()
	type story struct {
		// play returns the object that the fault's write went to.
		play func(w *world) object
		// byOthers counts, from the story's start, a change that is not the process's. Zero is none.
		byOthers int
		want     string
	}
	takenBack := func(w *world) object {
		pod := w.addPod()
		w.put(clusters.Updated, pod)
		w.put(clusters.Deleted, pod)
		return pod
	}
	const onceMore = "Pod shop-1/web-* was created 4 times"
	for name, s := range map[string]story{
		"taken back":                {play: takenBack},
		"made before the last rest": {takenBack, 1, onceMore},
		"changed by somebody else":  {takenBack, 2, onceMore},
		"not the object of the write": {want: onceMore, play: func(w *world) object {
			takenBack(w)
			return w.byName["Shop/web"]
		}},
		"taken back with its namesake": {play: func(w *world) object {
			pod := w.addPod()
			secret := w.create("Secret", object{"name": nameIn(pod)}, object{})
			w.put(clusters.Deleted, pod)
			w.put(clusters.Deleted, secret)
			return pod
		}},
		"beside its successor": {want: "Pod shop-1/web-* was created 5 times", play: func(w *world) object {
			first, second := w.addPod(), w.addPod()
			w.put(clusters.Deleted, first)
			w.put(clusters.Deleted, second)
			return first
		}},
		"left behind": {play: (*world).addPod, want: "Pod shop-1/web-* of Shop web exists 4 times"},
		"with a name that could be found again": {want: "Role shop-1/web was created, ", play: func(w *world) object {
			role := w.create("Role", object{"name": "web"}, object{})
			w.put(clusters.Deleted, role)
			return role
		}},
	} {
		trial := play(0)
		start := len(trial.Changes)
		attempt := Attempt{Namespace: "shop-1", Name: nameIn(s.play(trial)), Revisions: map[int64]bool{}}
		for i := range trial.Changes[start:] {
			revision := int64(i + 1)
			trial.Changes[start+i].Revision, attempt.Revisions[revision] = revision, i+1 != s.byOthers
		}
		names := LearnNames([][]string{{"shop-1", "web"}, {"shop-1", "web"}})
		trial.Changes = names.WithoutRollback(trial.Changes, attempt)
		found := strings.Join(judge(t, 0, trial), "\n")
		if !strings.HasPrefix(found, s.want) || s.want == "" && found != "" {
			t.Errorf("%s: got %q, want %q", name, found, s.want)
		}
	}
}

func nameIn(o object) string { return o["metadata"].(object)["name"].(string) }
