package cli

import (
	"fmt"
	"testing"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/scenarios"
)

func TestFlagsAddToTheClustersSettings(t *testing.T) {
	t.Parallel()
	var spec clusters.Spec
	command := &cobra.Command{}
	registerSettings(command, &spec)
	err := command.ParseFlags([]string{"--feature-gates", "B=false, C", "--runtime-config=a/v1=True", "--node-group", "{name: gpu, count: 2, capacity: {cpu: 8}}"})
	if err != nil {
		t.Fatal(err)
	}
	file := folderWith(t, map[string]string{"s.yaml": "clusters: [featureGates: {A: true, B: true}]\nsteps: [sleep: 1s]"})("s.yaml")
	scenario, err := scenarios.Load(file, scenarios.LoadOptions{Cluster: spec})
	if err != nil {
		t.Fatal(err)
	}
	got := scenario.Clusters()[0]
	if text := fmt.Sprint(got.FeatureGates, got.RuntimeConfig, got.NodeGroups); text != "map[A:true B:false C:true] map[a/v1:true] [{gpu 2 map[] [] map[cpu:8] []}]" {
		t.Errorf("got %s", text)
	}
	wantOutput(t, 2, "is not NAME=true", "run", "smoke", "--feature-gates", "A=maybe")
	wantOutput(t, 2, `unknown key "cuont"`, "cluster", "up", "--node-group", "{name: a, cuont: 1}")
}
