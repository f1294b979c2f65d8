package reactions

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// specOf reads a spec as a scenario writes it.
func specOf(t testing.TB, text string) Spec {
	t.Helper()
	var written struct {
		Spec
		Written any `json:"patch"`
	}
	if err := yaml.UnmarshalStrict([]byte(text), &written); err != nil {
		t.Fatal(err)
	}
	written.Patch = written.Written
	return written.Spec
}

func TestMistakesInASpec(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string]string{
		`when: "true"`:                                    "either patch or delete",
		`delete: true, patch: {a: b}`:                     "either patch or delete",
		`delete: true, subresource: status`:               "go with patch",
		`delete: true, when: object.status.phaze == "A"`:  "phaze",
		`delete: true, when: object.metadata.name`:        "must be true or false",
		`delete: true, when: oldObject == null`:           "no oldObject",
		`delete: true, after: "200"`:                      "must be a duration",
		`delete: true, after: -1s`:                        "negative",
		`delete: true, share: "5"`:                        "not a share",
		`delete: true, share: 0%`:                         "not a share",
		`delete: true, share: NaN%`:                       "not a share",
		`delete: true, share: 101%`:                       "not a share",
		`delete: true, labelSelector: "a in"`:             "labelSelector",
		`patch: {}`:                                       "not empty",
		`patch: {a: b}, type: json`:                       "is a list",
		`patch: {a: b}, type: marge`:                      `did you mean "merge"`,
		`patch: {a: "$(object.metadata.name"}`:            "closing parenthesis",
		`patch: {a: [x, "of $(object.metadata.colour)"]}`: "patch.a.1, column 21",
	} {
		err := specOf(t, "{apiVersion: v1, kind: Pod, "+keys+"}").Validate()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestAShareIsExactAndGoesByTheSeed(t *testing.T) {
	t.Parallel()
	numbered := func(i int) metav1.ObjectMeta { return metav1.ObjectMeta{Name: fmt.Sprint("web-", i)} }
	generated := func(i int) metav1.ObjectMeta {
		return metav1.ObjectMeta{GenerateName: fmt.Sprint("job", i, "-"), Name: fmt.Sprint("job", i, "-x7k42")}
	}
	alone := func(i int) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: fmt.Sprint("n", i), Name: "web-0"} }
	choose := func(text string, seed uint64, count int, name func(int) metav1.ObjectMeta) (chosen []int) {
		part, err := parseShare(text)
		if err != nil {
			t.Fatal(err)
		}
		s := sampler{share: part, seed: seed}
		for i := range count {
			if object := name(i); s.chooses(&object) {
				chosen = append(chosen, i)
			}
		}
		return chosen
	}
	for seed := range uint64(20) {
		for _, name := range []func(int) metav1.ObjectMeta{numbered, generated} {
			if got := len(choose("5%", seed, 40, name)); got != 2 {
				t.Errorf("seed %d: 5%% of 40 is %d", seed, got)
			}
			if got := len(choose("75%", seed, 100, name)); got < 74 || got > 76 {
				t.Errorf("seed %d: 75%% of 100 is %d", seed, got)
			}
		}
	}
	if got := len(choose("0.75", 1, 4000, alone)); got < 2900 || got > 3100 {
		t.Errorf("75%% of 4000 objects in as many series is %d", got)
	}
	first := choose("5%", 1, 200, numbered)
	if slices.Equal(first, choose("5%", 2, 200, numbered)) {
		t.Error("two seeds chose the same objects")
	}
	backwards := choose("5%", 1, 200, func(i int) metav1.ObjectMeta { return numbered(199 - i) })
	for _, i := range backwards {
		if !slices.Contains(first, 199-i) {
			t.Errorf("web-%d is chosen only when the objects come in another order", 199-i)
		}
	}
}

func TestFallingBehindIsAShortfall(t *testing.T) {
	t.Parallel()
	result := Result{Acted: 100}
	for range 95 {
		result.lateness.Add(time.Millisecond)
	}
	for range 4 {
		result.lateness.Add(10 * time.Second)
	}
	if err := result.Shortfall(Allowance{}); err != nil {
		t.Errorf("with 4%% late: %v", err)
	}
	for range 4 {
		result.lateness.Add(10 * time.Second)
	}
	if err := result.Shortfall(Allowance{}); err == nil || !strings.Contains(err.Error(), "fell behind") {
		t.Errorf("with 8%% late: %v", err)
	}
	if err := result.Shortfall(Allowance{Outage: 9 * time.Second}); err != nil {
		t.Errorf("in an outage that the run made: %v", err)
	}
	blind := Result{Acted: 100, longestGap: time.Minute}
	if err := blind.Shortfall(Allowance{}); err == nil || !strings.Contains(err.Error(), "lost the events of 60s") {
		t.Errorf("after a long gap: %v", err)
	}
}
