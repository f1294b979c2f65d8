package apiserver_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/apiserver"
)

func Example() {
	ctx := context.Background()
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	env, err := framework.NewEnv(config, framework.EnvOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer env.Close()

	calls := apiserver.NewResponsiveness(apiserver.ResponsivenessConfig{SingleResourceThreshold: 400 * time.Millisecond})
	if err := calls.Start(ctx, env); err != nil {
		log.Fatal(err)
	}
	time.Sleep(time.Minute)
	result, err := calls.Gather(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Verdict, result.Reason)
}

func ExampleResponsivenessConfig_Validate() {
	fmt.Println(apiserver.ResponsivenessConfig{AllowedSlowCalls: -1}.Validate())
	// Output: allowedSlowCalls is -1, but cannot be negative
}
