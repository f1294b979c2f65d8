package store_test

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
)

func Example() {
	dir, err := os.MkdirTemp("", "runs")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	report := &reports.Report{Verdict: reports.Pass, Run: reports.Run{Scenario: "smoke", Finished: true}}
	if err := store.Write(filepath.Join(dir, "run-1", store.FileName), report); err != nil {
		panic(err)
	}
	runs, err := store.ReadRuns(dir)
	if err != nil {
		panic(err)
	}
	fmt.Println(len(runs), runs[0].Run.Scenario, runs[0].Verdict)
	// Output: 1 smoke pass
}
