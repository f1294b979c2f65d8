package scenarios_test

import (
	"context"
	"fmt"

	"github.com/plimsoll/plimsoll/scenarios"
)

func ExampleRun() {
	scenario, err := scenarios.Load("smoke", scenarios.LoadOptions{})
	if err != nil {
		fmt.Println(err)
		return
	}
	// With no cluster handed in, the run starts a local one, and destroys it afterwards.
	report, err := scenarios.Run(context.Background(), scenario, scenarios.RunOptions{})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(report.Run.Scenario, report.Verdict, report.Reason)
}
