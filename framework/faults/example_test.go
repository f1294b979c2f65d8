package faults_test

import (
	"context"
	"fmt"
	"log"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/local"
	"github.com/plimsoll/plimsoll/framework/faults"
)

func ExamplePlan() {
	ctx := context.Background()
	cluster, err := local.Create(ctx, clusters.Spec{Nodes: 6}, clusters.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer cluster.Close(ctx)

	zoneDown := faults.Spec{Type: faults.StopNodes, Selector: "topology.kubernetes.io/zone=zone-0"}
	fault, err := faults.Plan(ctx, cluster, zoneDown, "my-run")
	if err != nil {
		log.Print(err)
		return
	}
	defer func() {
		if err := fault.Undo(ctx, cluster); err != nil {
			log.Print(err)
		}
	}()
	if err := fault.Apply(ctx, cluster); err != nil {
		log.Print(err)
	}
}

func ExampleSupported() {
	fmt.Println(faults.Supported(faults.Spec{Type: faults.CordonNodes}, clusters.Existing))
	fmt.Println(faults.Supported(faults.Spec{Type: faults.StopNodes}, clusters.Existing))
	// Output:
	// <nil>
	// stopNodes needs a cluster that Plimsoll made, local or kind, not an existing one
}
