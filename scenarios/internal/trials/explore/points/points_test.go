package points

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/state"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

func write(verb, resource, name string) Write {
	return Write{Key: Key{Verb: verb, Resource: resource, Namespace: "shop-1", Name: name}, Watched: true}
}

func inStage(stage int, w Write) Write {
	w.Stage = stage
	return w
}

func idsOf(cases []Case) (ids []string) {
	for _, c := range cases {
		ids = append(ids, c.ID())
	}
	return ids
}

func TestAWriteMoreInOneStageDoesNotShiftThePointsOfTheNext(t *testing.T) {
	status := write("update", "shops/status", "web")
	var got []string
	for _, p := range Learn([][]Write{{status, inStage(1, status)}, {status, status, inStage(1, status)}}) {
		got = append(got, fmt.Sprint(p.ID, " ", p.Stage, " ", p.Nth, " ", p.Shared))
	}
	want := []string{"update/shops/status/web/1 0 1 true", "update/shops/status/web/2 0 2 false", "update/shops/status/web/3 1 1 true"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// statusWrites counts up to three ready pods in each of two stages, in steps that are left to chance.
func statusWrites(random *rand.Rand) (writes []Write) {
	for stage := range 2 {
		for ready := 1; ready <= 3; ready++ {
			if ready == 2 && random.IntN(2) == 0 {
				continue
			}
			w := inStage(stage, write("update", "shops/status", "web"))
			w.Content = state.ContentOf(fmt.Appendf(nil, `{"status": {"ready": %d, "nonce": %d}}`, ready, random.Int()))
			writes = append(writes, w)
		}
	}
	return writes
}

func TestTheLastWriteOfAStageIsFoundInAnyRunAndByAnySearch(t *testing.T) {
	const id = "failed-write/update/shops/status/web/2.last"
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		all := Learn([][]Write{statusWrites(random), statusWrites(random), statusWrites(random)})
		cases, err := Select(all, allFaults(), []string{id})
		if len(cases) != 1 || cases[0].LastingID() != id || !cases[0].Point.Shared {
			t.Fatalf("seed %d: got %q, %v", seed, idsOf(cases), err)
		}
		point, trial := cases[0].Point, statusWrites(random)
		hit := slices.IndexFunc(trial, func(w Write) bool { return w.Stage == point.Stage && point.Mark.IsOn(w.Content) })
		if point.Nth != 1 || hit != len(trial)-1 {
			t.Fatalf("seed %d: number %d with the mark %v is write %d of %d", seed, point.Nth, point.Mark, hit+1, len(trial))
		}
	}
}

func TestIDsAreUniqueAndDoNotDependOnTheOrderOfWrites(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(items ...string) string { return items[random.IntN(len(items))] }
		writes := make([]Write, 1+random.IntN(30))
		for i := range writes {
			writes[i].Key = Key{pick("create", "update"), pick("", "apps"), pick("pods", "pods/status"), pick("a", "b"), pick("x", "y-*")}
		}
		shuffled := slices.Clone(writes)
		random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
		byID := map[string]Key{}
		for _, p := range Learn([][]Write{writes, shuffled}) {
			byID[p.ID] = p.Key
			if !p.Shared {
				t.Fatalf("seed %d: %s is not shared", seed, p.ID)
			}
		}
		if len(byID) != len(writes) {
			t.Fatalf("seed %d: %d IDs for %d writes", seed, len(byID), len(writes))
		}
		for _, p := range Learn([][]Write{shuffled}) {
			if byID[p.ID] != p.Key {
				t.Fatalf("seed %d: %s is %v, and was %v", seed, p.ID, p.Key, byID[p.ID])
			}
		}
	}
}

func TestOfFiftyCopiesThreeAreTriedAndAnyCanBeNamed(t *testing.T) {
	var writes []Write
	for i := range 50 {
		w := write("create", "services", fmt.Sprint("web-", i))
		if i == 20 {
			w.Effect = "it alone has a selector"
		}
		writes = append(writes, w)
	}
	all := Learn([][]Write{writes})
	cases, _ := Select(all, []Fault{Crash}, nil)
	want := []string{
		"crash/create/services/web-0/1", "crash/create/services/web-20/1", "crash/create/services/web-49/1", "crash/create/services/web-1/1",
	}
	if got := idsOf(Order(cases)); !slices.Equal(got, want) || all[1].Alike != 46 {
		t.Errorf("got %q, and %d alike", got, all[1].Alike)
	}
	if cases, err := Select(all, allFaults(), []string{"crash/create/services/web-7/1"}); len(cases) != 1 {
		t.Errorf("got %q, %v", idsOf(cases), err)
	}
}

func TestAWriteRanksByWhatItDoes(t *testing.T) {
	applied := write("patch", "machines", "a")
	applied.Change = clusters.Created
	writes := []Write{write("patch", "definitions", "x"), write("patch", "definitions", "y"), write("patch", "definitions", "z"), applied}
	cases, _ := Select(Learn([][]Write{writes}), []Fault{Crash, StaleCache}, nil)
	var got []string
	for _, c := range Order(cases)[:4] {
		got = append(got, c.String())
	}
	want := []string{
		"crash after patch machines shop-1/a (which creates it)", "crash after patch definitions shop-1/x",
		"stale-cache after patch machines shop-1/a (which creates it)", "crash after patch definitions shop-1/z",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyTakesWholePartsOfAnID(t *testing.T) {
	all := Learn([][]Write{{write("create", "services", "web"), write("create", "services", "webhook")}})
	for only, want := range map[string]int{"crash": 2, "crash/create/services/web": 1, "create/services/web/1": 5, "create/": 10} {
		if cases, err := Select(all, allFaults(), []string{only}); len(cases) != want {
			t.Errorf("%s: got %q, %v", only, idsOf(cases), err)
		}
	}
	_, err := Select(all, allFaults(), []string{"crash", "crash/create/service/web/1"})
	if err == nil || !strings.Contains(err.Error(), "crash/create/services/web/1") {
		t.Errorf("a slip gives %v", err)
	}
}

func TestTheMostTellingCasesComeFirst(t *testing.T) {
	status, unwatched := write("update", "shops/status", "web"), write("create", "secrets", "web")
	unwatched.Watched = false
	cases, _ := Select(Learn([][]Write{{status, unwatched, status}}), allFaults(), nil)
	got := idsOf(Order(cases))
	before := func(a, b string) bool { return slices.Index(got, a) < slices.Index(got, b) }
	if got[0] != "crash/create/secrets/web/1" || !before("failed-write/update/shops/status/web/2", "failed-write/update/shops/status/web/1") {
		t.Errorf("got %q", got)
	}
	if len(got) != 13 || slices.Contains(got, "stale-cache/create/secrets/web/1") {
		t.Errorf("a cache is stale where nothing is watched: %q", got)
	}
}
