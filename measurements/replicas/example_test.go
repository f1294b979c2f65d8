package replicas_test

import (
	"context"
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/replicas"
)

// An upgrade must never take the Deployment below two ready pods.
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

	rollout := replicas.New(replicas.Config{Kind: "Deployment", Namespace: "shop", Name: "web", MinReady: 2})
	if err := rollout.Start(ctx, env); err != nil {
		log.Fatal(err)
	}
	// Upgrade here.
	result, err := rollout.Gather(ctx)
	fmt.Println(result.Verdict, result.Reason, err)
}

func ExampleReadOnce() {
	count, err := replicas.CountOf(&appsv1.Deployment{}) // for a DaemonSet, the count follows the nodes
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(replicas.ReadOnce(context.Background(), &rest.Config{}, count))
	// Output: 1 <nil>
}
