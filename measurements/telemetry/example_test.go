package telemetry_test

import (
	"fmt"

	"github.com/plimsoll/plimsoll/measurements/telemetry"
)

func ExampleScrapeConfig_Validate() {
	config := telemetry.ScrapeConfig{Target: telemetry.Target{Process: "operator"}, Metrics: []string{"workqueue_depth"}}
	fmt.Println(config.Validate())
	// Output: port is required
}
