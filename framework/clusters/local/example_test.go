package local_test

import (
	"context"
	"fmt"
	"log"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/local"
)

func ExampleCreate() {
	ctx := context.Background()
	cluster, err := local.Create(ctx, clusters.Spec{Nodes: 10}, clusters.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer cluster.Close(ctx)

	// cluster.Config() serves any client-go client.
	fmt.Println(cluster.Info().SimulatedNodes, "simulated nodes")
}
