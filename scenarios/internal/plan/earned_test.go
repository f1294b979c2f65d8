package plan

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
)

func TestOnlyALaterGatherJudgesALoad(t *testing.T) {
	t.Parallel()
	metrics := []framework.MetricInfo{{Name: "errors", Unit: reports.Count}}
	method := fold.Define[probeConfig](
		framework.Method{Name: "Latency", Metrics: metrics, MeasuresLoad: true, Actions: []string{Stop}}, func() probe { return probe{} })
	const (
		limit = ", expect: errors <= 9"
		load  = "- requests: {rate: 1/s, duration: 1s, mix: [{verb: list, kind: Pod}]}\n"
	)
	start, gather, stop := latency(Start, ""), latency(Gather, ""), latency(Stop, "")
	for file, want := range map[string]bool{
		"measurements: [{method: Latency" + limit + "}]\nsteps:\n" + load: true,
		"steps:\n" + start + load + latency(Gather, limit):                true,
		"steps:\n" + latency(Start, limit) + load:                         true,
		"steps:\n" + latency(Start, limit) + load + stop:                  true,
		"steps:\n" + latency(Start, limit) + gather + load + gather:       true,
		"steps:\n" + latency(Start, limit) + gather + load:                false,
		"steps:\n" + start + latency(Gather, limit) + load:                false,
		"steps:\n" + start + latency(Gather, limit) + load + gather:       false,
	} {
		s := files{"s.yaml": strict + file}.mustLoad(t, Options{Methods: []framework.Method{method}})
		got := slices.ContainsFunc(s.Claims, func(claim *claims.Claim) bool { return claim.HasOwnLimit("errors") })
		if got != want {
			t.Errorf("%q: the load's errors are judged: %t, want %t", file, got, want)
		}
	}
}

func TestALoadThatWouldNotBeMadeIsRefused(t *testing.T) {
	t.Parallel()
	const (
		reads    = "- requests: {rate: 1/s, background: true, mix: [{verb: list, kind: Pod}]}\n"
		churn    = "- churn: {kind: Pod, rate: 1/s, background: true}\n"
		patching = "- churn: {kind: Pod, rate: 1/s, duration: 1s, patch: "
		noTime   = "s.yaml:3: the load would end as soon as it began"
	)
	for steps, want := range map[string]string{
		reads:                           noTime,
		churn + "- sleep: 0s\n":         noTime,
		reads + latency(Start, ""):      noTime,
		reads + churn + "- sleep: 1s\n": "",
		patching + "[{op: add, path: /a, value: b}]}":     "s.yaml:3: the patch is the same each time",
		patching + "[{op: add, path: /a, value: b$(N)}]}": "",
		patching + "[{op: add, path: /a/-, value: b}]}":   "",
		patching + "{a: b}}":                              "",
	} {
		_, err := files{"s.yaml": strict + "steps:\n" + steps}.load(t, Options{})
		if want == "" {
			NewWithT(t).Expect(err).NotTo(HaveOccurred(), steps)
		} else {
			NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)), steps)
		}
	}
}

func TestAMethodsScriptStopsAtAFailureInAStrictFile(t *testing.T) {
	t.Parallel()
	type config struct {
		Command []string `json:"command" command:"true"`
	}
	method := framework.Define(framework.Method{Name: "Run"}, func(config) startOnly { return startOnly{} })
	for head, want := range map[string][]string{strict: {"sh", "-e", "-c", "a; b"}, "": {"sh", "-c", "a; b"}} {
		file := head + "measurements: [{method: Run, params: {command: [sh, -c, a; b]}}]"
		s := files{"s.yaml": file}.mustLoad(t, Options{Methods: []framework.Method{method}})
		NewWithT(t).Expect(s.Starts[0].Params.Config()).To(HaveField("Command", want))
	}
}
