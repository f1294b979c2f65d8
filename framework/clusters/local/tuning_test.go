package local_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

func TestTheProgramsRunAsTheReportSays(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	cores := runtime.GOMAXPROCS(0)
	half := max(1, cores/2)
	want := fmt.Sprintf("GOMAXPROCS %d for the API server and %d for the others, GOGC 175", cores, half)
	if got := cluster.Info().Tuning; !strings.HasPrefix(got, want) {
		t.Errorf("the tuning is %q, want %q", got, want)
	}
	for component, threads := range map[clusters.Component]int{
		clusters.APIServer: cores, clusters.ControllerManager: half, clusters.Scheduler: half, clusters.Etcd: half,
	} {
		page := string(must(cluster.(clusters.ComponentReader).ReadComponent(t.Context(), component, "/metrics"))(t))
		for _, line := range []string{fmt.Sprint("go_sched_gomaxprocs_threads ", threads), "go_gc_gogc_percent 175"} {
			if !strings.Contains(page, "\n"+line+"\n") {
				t.Errorf("the %s does not report %q", component, line)
			}
		}
	}
}
