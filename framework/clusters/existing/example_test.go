package existing_test

import (
	"context"
	"fmt"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/existing"
)

func ExampleOpen() {
	ctx := context.Background()
	cluster, err := existing.Open(ctx, clusters.Spec{Kubeconfig: "testdata/two-contexts.yaml", Context: "stagign"}, clusters.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer cluster.Close(ctx)
	fmt.Println(cluster.Info().Nodes, "nodes")
	// Output: kubeconfig testdata/two-contexts.yaml: no context "stagign": it has production, staging
}
