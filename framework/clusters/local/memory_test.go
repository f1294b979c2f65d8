package local

import "testing"

func TestAClusterMustFitInMemory(t *testing.T) {
	t.Parallel()
	host := machine{cores: 2, memory: 2 << 30}
	for _, c := range []struct {
		nodes, pods int
		want        string
	}{
		{nodes: 100, pods: 10000},
		{nodes: 20000, want: "a local cluster with 20000 nodes needs at least 2.4 GiB of memory, and this machine has 2.0 GiB"},
		{nodes: 1000, pods: 100000, want: "a local cluster with 1000 nodes and the scenario's 100000 pods " +
			"needs at least 11.1 GiB of memory, and this machine has 2.0 GiB"},
	} {
		got := ""
		if err := host.checkFits(c.nodes, c.pods); err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%d nodes and %d pods: got %q, want %q", c.nodes, c.pods, got, c.want)
		}
	}
}
