package clusters_test

import (
	"context"
	"fmt"
	"log"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/local"
)

// What a cluster can do beyond its API shows in the interfaces that it implements.
func Example() {
	ctx := context.Background()
	cluster, err := local.Create(ctx, clusters.Spec{Nodes: 1}, clusters.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer cluster.Close(ctx)

	_, stopsNodes := cluster.(clusters.NodeStopper)
	fmt.Println(cluster.Info().Provider, "can stop nodes:", stopsNodes)
}
