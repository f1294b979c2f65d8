package mutation

import (
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/klog/v2"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/scenarios"
)

// The exit codes of plimsoll.
const (
	exitPass         = 0
	exitFail         = 1
	exitBadInput     = 2
	exitInconclusive = 3
)

func TestMain(m *testing.M) {
	klog.SetLogger(klog.Logger{}) // as the program does
	if slices.Contains(os.Args, operatorFlag) {
		log.Fatal(runOperator())
	}
	testcluster.Main(m)
}

func allScenarios() []scenario {
	all := failingScenarios()
	for _, method := range scenarios.Methods() {
		// A method that a fault stands in for is a step, and has no limit.
		if method.Skip != "" && method.Fault == nil {
			all = append(all, skippedMethodScenario(method.Name))
		}
	}
	return all
}

func TestEveryMethodAndKindOfStepHasAFailingScenario(t *testing.T) {
	var wanted []string
	for _, method := range scenarios.Methods() {
		if method.Fault == nil {
			wanted = append(wanted, method.Name)
		}
	}
	// The reference is generated from the code, with a page for each kind of step.
	pages, err := filepath.Glob("../../docs/reference/steps/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("the reference has no pages of steps (%v)", err)
	}
	for _, page := range pages {
		wanted = append(wanted, strings.TrimSuffix(filepath.Base(page), ".md"))
	}
	for _, name := range wanted {
		if !slices.ContainsFunc(allScenarios(), func(s scenario) bool { return s.covers() == name }) {
			t.Errorf("%s has no scenario that must fail: add one to scenarios_test.go", name)
		}
	}
}

func TestSample(t *testing.T) { testMutants(t, 200) }

// testMutants runs a sample of that size, and the originals that the sample's mutants come from.
func testMutants(t *testing.T, count int) {
	r := newRunner(t)
	random := rand.New(rand.NewPCG(uint64(numberFromEnv(t, "PLIMSOLL_MUTATION_SEED", 1)), 0))
	only := regexp.MustCompile(os.Getenv("PLIMSOLL_MUTATION_ONLY"))
	var originals, sample []input
	for _, s := range allScenarios() {
		for _, original := range s.originals() {
			if only.MatchString(original.name) {
				originals = append(originals, original)
				sample = append(sample, mutants(original, random)...)
			}
		}
	}
	total := len(sample)
	random.Shuffle(total, func(i, j int) { sample[i], sample[j] = sample[j], sample[i] })
	sample = sample[:min(total, numberFromEnv(t, "PLIMSOLL_MUTATION_COUNT", count))]

	checkOriginals(t, r.runAll(originals))
	checkMutants(t, r.runAll(sample), total)
}

// checkOriginals makes sure that the scenarios run, and do not pass. Otherwise their mutants would show nothing.
func checkOriginals(t *testing.T, results []result) {
	for _, r := range results {
		if r.exit != exitFail && (r.exit != exitInconclusive || !r.input.scenario.unjudged) {
			t.Errorf("%s exits %d with no slip:\n%s", r.input, r.exit, r.output)
		}
	}
}

func checkMutants(t *testing.T, results []result, total int) {
	exits, rightly := map[int]int{}, 0
	for _, r := range results {
		exits[r.exit]++
		switch r.exit {
		case exitFail, exitBadInput, exitInconclusive:
		case exitPass:
			known := rightPasses()
			i := slices.IndexFunc(known, func(p rightPass) bool { return p.mutant.MatchString(r.input.String()) })
			if i < 0 {
				t.Errorf("PASSES %s\n%s", r.input, r.output)
				continue
			}
			rightly++
			t.Logf("%s passes, as %s", r.input, known[i].reason)
		default:
			t.Errorf("%s exits %d:\n%s", r.input, r.exit, r.output)
		}
	}
	t.Logf("%d of %d mutants: %d refused, %d failed, %d inconclusive, %d passed rightly, %d passed wrongly",
		len(results), total, exits[exitBadInput], exits[exitFail], exits[exitInconclusive], rightly, exits[exitPass]-rightly)
}

func numberFromEnv(t *testing.T, name string, fallback int) int {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	number, err := strconv.Atoi(text)
	if err != nil || number < 0 {
		t.Fatalf("$%s is %q, which is not a whole number", name, text)
	}
	return number
}
