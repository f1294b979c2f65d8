// Package reporttest makes reports for the tests of the packages that store, compare and render them.
package reporttest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/plimsoll/plimsoll/reports"
)

// Start is when every made-up run began.
var Start = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// At is a time in a made-up run.
func At(seconds float64) time.Time { return Start.Add(time.Duration(seconds * float64(time.Second))) }

// Latency is a time that is better lower.
func Latency(name string, seconds float64) reports.Metric {
	return reports.Metric{Name: name, Value: seconds, Unit: reports.Seconds, Better: reports.Lower, Samples: 100}
}

// Passed is a finished run with one measurement, "pods", that has these metrics.
func Passed(metrics ...reports.Metric) *reports.Report {
	result := reports.Result{
		Method: "PodStartupLatency", Identifier: "pods", Cluster: "main", Ordinal: 1, Gathered: At(59), Verdict: reports.Pass,
	}
	result.Add(metrics...)
	return &reports.Report{
		SchemaVersion: reports.SchemaVersion,
		Verdict:       reports.Pass,
		Run: reports.Run{
			ID: "r7k2m9", Scenario: "rollout", ScenarioDigest: "sha256:0123", Started: Start, Seconds: 60, Finished: true, ToolVersion: "v1.0.0",
			Clusters: []reports.Cluster{{Name: "main", Provider: "local", KubernetesVersion: "v1.34.3", Nodes: 6, SimulatedNodes: 6}},
		},
		Steps:        []reports.Step{{Name: "create", Verdict: reports.Pass, Started: At(1), Seconds: 58.5}},
		Measurements: []reports.Result{result},
	}
}

// Rollout is a run that passed, in which that many pods started in about that many seconds each.
func Rollout(random *rand.Rand, pods int, seconds float64) *reports.Report {
	r := Passed()
	var ready, expected reports.Timeline
	expected.Set(At(1), float64(pods))
	for _, name := range []string{"startup", "schedule", "create_to_run", "schedule_to_run"} {
		var samples reports.Samples
		for range pods {
			samples.Add(seconds * math.Exp(0.3*random.NormFloat64()))
		}
		r.Measurements[0].AddSamples(Latency(name, 0), &samples)
	}
	for i := range pods {
		ready.Set(At(1+55*float64(i)/float64(pods)), float64(i+random.IntN(pods/10+1)))
	}
	replicas := reports.Result{Method: "ReplicaExpectations", Identifier: "web", Cluster: "main", Ordinal: 1, Gathered: At(59)}
	replicas.Add(reports.Metric{Name: "ready", Value: float64(pods), Unit: reports.Count, Better: reports.Higher, Exact: true, Samples: pods})
	Require(&replicas, fmt.Sprintf("ready == %d", pods), "")
	replicas.AddTimeline(reports.Metric{Name: "ready", Unit: reports.Count}, &ready, At(60))
	replicas.AddTimeline(reports.Metric{Name: "expected", Unit: reports.Count}, &expected, At(60))
	r.Measurements = append(r.Measurements, replicas)
	return r
}

// Hostile is a name that would do harm in one format or another, if it did not stay text.
const Hostile = "<script>alert(1)</script><img src=x>\"' | `a` *b* [c](http://example.com) " +
	"]]> &amp; @all #1\n::error::x\r\x1b[31m\x00\u202e/../%s"

// Troubled is a failed run that uses every part of the model, with text wherever a user's words can be.
func Troubled(text string) *reports.Report {
	r := Rollout(rand.New(rand.NewPCG(1, 1)), 200, 0.1)
	labels := map[string]string{text: text}
	result := reports.Result{Method: text, Identifier: text, Cluster: text, Ordinal: 1, Gathered: At(59), Notes: []string{text}}
	result.Add(
		reports.Metric{Name: "missing", Value: 2, Unit: reports.Count, Better: reports.Lower, Exact: true, Labels: labels, Samples: 9},
		reports.Metric{Name: text, Value: 3, Unit: reports.Unit(text), Better: reports.Lower, Samples: 1}.Between(2, math.Inf(1)),
	)
	var lag reports.Samples
	lag.AddRange(1, 0.5, 1)
	lag.Add(2)
	result.AddSamples(reports.Metric{Name: text, Unit: reports.Unit(text), Better: reports.Lower, Labels: labels}, &lag)
	var differences reports.Timeline
	differences.Set(At(1), 0)
	differences.Set(At(20), 2)
	result.AddTimeline(reports.Metric{Name: text, Unit: reports.Unit(text), Labels: labels}, &differences, At(60))
	result.Violations = []reports.Violation{{Kind: text, Object: text, Detail: text, Started: At(20), Seconds: 12}}
	Require(&result, "missing == 0", text)

	r.Verdict, r.Reason = reports.Fail, text+": "+result.Reason
	r.Run.ID, r.Run.Scenario, r.Run.ToolVersion, r.Run.Values, r.Run.Seed = text, text, text, labels, 7
	r.Run.Clusters = append(r.Run.Clusters, reports.Cluster{Name: text, Provider: text, KubernetesVersion: text, Nodes: 2})
	r.Steps[0].Seconds = 14
	r.Steps = append(r.Steps, reports.Step{
		Name: text, Verdict: reports.Inconclusive, Reason: text, Started: At(15), Seconds: 40, Output: text,
		Rates: []reports.Rate{{TuningSet: text, Actions: 100, Asked: 50, Achieved: 20}},
	})
	skipped := reports.Result{Method: "EtcdMetrics", Identifier: "etcd", Verdict: reports.Skipped, Reason: text}
	r.Measurements = append(r.Measurements, result, skipped)
	r.Faults = []reports.Fault{{Type: text, Targets: []string{text}, Started: At(15), Seconds: 20, Undone: true}}
	r.Trust = reports.Trust{
		BlindSpells:     []reports.BlindSpell{{Stream: text, Cause: text, Started: At(40), Seconds: 3, Lossy: true}},
		WatchLagSeconds: 3, CPUSeconds: 1.5, PeakMemoryBytes: 40 << 20, LeftOver: []string{text},
	}
	r.Warnings = []string{text}
	return r
}

// Require adds a default rule to a result, with a detail for the reason if it does not pass.
func Require(result *reports.Result, line, detail string) {
	expectation, err := reports.ParseExpectation(line)
	if err != nil {
		panic(err)
	}
	check := expectation.Check(result.Metrics)
	check.Default = true
	if check.Verdict != reports.Pass && detail != "" {
		check.Reason += ": " + detail
	}
	result.AddCheck(check)
}
