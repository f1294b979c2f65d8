package clusters_test

import (
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

func TestPodDelaysListsOnlyThoseThatAreSet(t *testing.T) {
	spec := clusters.Spec{PodTerminationDelay: 5 * time.Second, JobDuration: time.Minute}
	if got, want := spec.PodDelays(), "podTerminationDelay=5s jobDuration=1m0s"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
