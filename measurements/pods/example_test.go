package pods_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/pods"
)

func Example() {
	var env *framework.Env // from framework.NewEnv
	ctx := context.Background()

	startup := pods.NewStartupLatency(pods.StartupConfig{LabelSelector: "group=load", Timeout: time.Minute})
	if err := startup.Start(ctx, env); err != nil {
		log.Fatal(err)
	}
	// Create pods here.
	if result, err := startup.Gather(ctx); err == nil {
		p99, _ := result.Metric("startup.p99")
		fmt.Println(result.Verdict, p99.Text())
	}
}

func ExampleStartupConfig_Validate() {
	fmt.Println(pods.StartupConfig{LabelSelector: "group=load", Threshold: -time.Second}.Validate())
	// Output: threshold is -1s, but cannot be negative
}
