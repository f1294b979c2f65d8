package clusterloader2_test

import (
	"fmt"
	"os"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/clusterloader2"
)

func Example() {
	dir, err := os.MkdirTemp("", "artifacts")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	pods := reports.Result{Method: "PodStartupLatency", Identifier: "Pods", Verdict: reports.Pass}
	pods.Add(reports.Metric{Name: "startup.p99", Value: 1.5, Unit: reports.Seconds, Better: reports.Lower})
	report := &reports.Report{Verdict: reports.Pass, Run: reports.Run{Scenario: "density"}, Measurements: []reports.Result{pods}}
	if err := clusterloader2.Write(dir, clusterloader2.Test{Report: report, ConfigPath: "density/config.yaml"}); err != nil {
		panic(err)
	}

	runs, err := clusterloader2.Read(dir)
	if err != nil {
		panic(err)
	}
	startup, _ := runs[0].Measurements[0].Metric("startup.p99")
	fmt.Println(runs[0].Run.Scenario, runs[0].Verdict, startup.Text())
	// Output: density pass 1.5s
}
