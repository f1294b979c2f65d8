package endpoints_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/endpoints"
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

	consistency := endpoints.New(endpoints.Config{Namespace: "shop", Grace: 5 * time.Second})
	if err := consistency.Start(ctx, env); err != nil {
		log.Fatal(err)
	}
	// Roll out, scale or break something here.
	result, err := consistency.Gather(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Verdict, result.Reason)
}

func ExampleConfig_Validate() {
	fmt.Println(endpoints.Config{Against: "host", NamespaceMapping: "{tenant}"}.Validate())
	// Output: namespaceMapping: "{tenant}" is not same, virtualcluster or a pattern with {namespace} in it
}
