package kind_test

import (
	"context"
	"fmt"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/kind"
)

// A spec is checked before the engine is called.
func ExampleCreate() {
	ctx := context.Background()
	cluster, err := kind.Create(ctx, clusters.Spec{Nodes: 500}, clusters.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer cluster.Close(ctx)
	fmt.Println(cluster.Info().KubernetesVersion)
	// Output: nodes is 500, but on kind each is a container, from 1 to 100: for more, use simulatedNodes
}
