package cli

import (
	"bytes"
	"context"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
)

// stated is a measurement that finds what its params say.
type stated struct {
	Seconds float64 `json:"seconds"`
	Verdict string  `json:"verdict"`
	// gathered is called at each gather.
	gathered func()
}

func (s *stated) Start(context.Context, *framework.Env) error { return nil }

func (s *stated) Gather(context.Context) (result reports.Result, _ error) {
	s.gathered()
	result.Add(reports.Metric{Name: "took", Value: s.Seconds, Unit: reports.Seconds, Better: reports.Lower})
	result.Decide("", reports.Verdict(s.Verdict), "as stated")
	return result, nil
}

// sides runs ab on the stand-in for a cluster.
type sides struct {
	planted
	gathered func()
}

func newSides(t *testing.T) *sides {
	s := &sides{planted: plant(t, func() int { return 0 }), gathered: func() {}}
	const scenario = `apiVersion: plimsoll/v1
name: sides
namespace: {prefix: given, enableExistingNamespaces: true}
measurements: [{method: Stated, params: {seconds: {{DefaultParam .Fixed (DefaultParam .Took 1)}}, verdict: {{DefaultParam .Verdict "pass"}} }}]`
	for name, text := range map[string]string{"s.yaml": scenario, "typo.yaml": "rules: [{metric: tok, tolerance: 50%}]"} {
		if err := os.WriteFile(s.in(name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func (s *sides) ab(ctx context.Context, code int, pattern string, args ...string) {
	s.Helper()
	var out bytes.Buffer
	method := framework.Define(framework.Method{Name: "Stated", Metrics: []framework.MetricInfo{{Name: "took"}}}, func(m stated) *stated {
		m.gathered = s.gathered
		return &m
	})
	args = append([]string{"ab", s.in("s.yaml"), "--kubeconfig", s.in("k"), "--report-dir", s.in("out")}, args...)
	got := Main(ctx, Options{Args: args, Stdout: &out, Stderr: &out, Methods: []framework.Method{method}})
	if got != code || !regexp.MustCompile("(?s)"+pattern).Match(out.Bytes()) {
		s.Fatalf("%q: want exit %d and %q, got exit %d and:\n%s", args[6:], code, pattern, got, &out)
	}
}

func TestABStopsWhenTheAnswerIsKnown(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		args    string
		code    int
		pattern string
	}{
		{"--base Took=1 --new Took=1.05", 0, `pair 1: .*pair 4: pass.*PASS  sides  \(4 new runs against 4 base runs`},
		{"--base Took=1 --new Took=1.25", 1, `4 new runs.*took of Stated regressed from 1s to 1.25s`},
		{"--base Took=2 --new Took=2", 0, `PASS`},
		{"--new Took=9 --format json", 1, `"runs": 2.*"sequential": true`},
		{"--new Took=1.25 --budget 2", 3, `budget of 2 pairs is spent.*took of Stated is uncertain.*About \d+ more pairs`},
		{"--new Took=1 --budget 1ns", 3, `1 new run.*budget of 1ns is spent`},
		{"--new Verdict=fail", 1, `pair 1, new: fail.*1 new run.*the new run \S+ failed`},
		{"--base Verdict=inconclusive", 3, `1 new run.*the base run \S+ was inconclusive`},
		{"--base Verdict=fail", 0, `4 new runs.*Its figures count`},
	} {
		t.Run(c.args, func(t *testing.T) {
			t.Parallel()
			newSides(t).ab(t.Context(), c.code, c.pattern, strings.Fields(c.args)...)
		})
	}
}

func TestABLeavesRunsThatCompareReads(t *testing.T) {
	t.Parallel()
	s := newSides(t)
	s.ab(t.Context(), 1, `^FAIL`, "--new", "Took=1.5", "--quiet")
	wantFile(t, s.in("out/comparison.json"), `"verdict": "fail"`)
	wantFile(t, s.in("out/comparison.html"), "took", `href="./base/run-1/report.html"`, `href="./new/run-4/report.html"`)
	wantFile(t, s.in("out/comparison.xml"), "<failure")
	wantOutput(t, 1, `4 new runs against 4 base runs`, "compare", s.in("out/base"), s.in("out/new"))
	base, baseErr := store.Read(s.in("out/base/run-4/report.json"))
	next, nextErr := store.Read(s.in("out/new/run-4/report.json"))
	if baseErr != nil || nextErr != nil || base.Run.Seed != next.Run.Seed {
		t.Errorf("the runs of a pair do not share a seed: %v, %v", baseErr, nextErr)
	}
	s.ab(t.Context(), 2, `base exists already`, "--new", "Took=1.5")
}

func TestABRefusesBadInput(t *testing.T) {
	t.Parallel()
	s := newSides(t)
	s.gathered = func() { t.Error("a run was made") }
	s.ab(t.Context(), 2, `needs --base`)
	s.ab(t.Context(), 2, `as KEY=VALUE`, "--new", "bin/manager")
	s.ab(t.Context(), 2, `on the new side.*Tok`, "--base", "Took=1", "--new", "Tok=2")
	s.ab(t.Context(), 2, `differ in Took, but both would run the same`, "--base", "Took=1", "--new", "Took=9", "--set", "Fixed=1")
	s.ab(t.Context(), 2, `--budget is "0"`, "--new", "Took=2", "--budget", "0")
	s.ab(t.Context(), 2, `no --keep`, "--new", "Took=2", "--keep")
	s.ab(t.Context(), 2, `--format is "perfdata"`, "--new", "Took=2", "--format", "perfdata")
	s.ab(t.Context(), 2, `would overwrite`, "--new", "Took=2", "--output", s.in("s.yaml"))
	s.gathered = func() {}
	s.ab(t.Context(), 2, `typo.yaml:1.*applies to nothing`, "--new", "Took=2", "--policy", s.in("typo.yaml"))
}

func TestAnInterruptedABKeepsWhatItKnows(t *testing.T) {
	t.Parallel()
	// The side that goes first is chosen at random, so the short case is repeated to meet both.
	for _, last := range []int{2, 2, 2, 5} {
		s, runs := newSides(t), 0
		ctx, cancel := context.WithCancel(t.Context())
		s.gathered = func() {
			runs++
			if runs == last {
				cancel()
			}
		}
		s.ab(ctx, 3, `INCONCLUSIVE.*cut short`, "--new", "Took=1")
		cancel()
		wantFile(t, s.in("out/comparison.json"), "cut short")
		if runs != last {
			t.Errorf("%d runs were made, not %d", runs, last)
		}
	}
}

func TestABCatchesADelayOnRealClusters(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Parallel()
	in := folderWith(t, map[string]string{"delay.yaml": `apiVersion: plimsoll/v1
name: delay
clusters: [{nodes: 1, podStartupDelay: {{.Delay}}}]
measurements:
- {method: PodStartupLatency, params: {labelSelector: app=web, threshold: 2m, timeout: 2m}}
steps:
- apply:
    manifest: |
      {apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
`})
	// With two runs a side, each new run must take four times as long as each base run, even one that a stall has held up for 3 s.
	wantOutput(t, 1, `pair 2: fail.*2 new runs.*of PodStartupLatency regressed`,
		"ab", in("delay.yaml"), "--base", "Delay=0s", "--new", "Delay=15s", "--budget", "2", "--report-dir", in("out"))
	wantOutput(t, 1, `regressed +PodStartupLatency +startup.p50.*value of Delay is "0s"`, "compare", in("out/base"), in("out/new"))
	wantSchemaToHold(t, in("out/new/run-1/report.json"))
}
