//go:build soak

package cli

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
)

// Each search has only the fault that its bug needs.
func TestSoakExploreFindsEveryPlantedBug(t *testing.T) {
	for _, c := range []struct{ bug, fault, summary string }{
		{"late-owner", "crash", `create services shop-1/web-front: .* no metadata.ownerReferences`},
		// Any write between the Secret's and the status's shows this bug, and the first to be confirmed leads the finding.
		{"duplicate-child", "lost-reply", `create \w+ shop-1/web-.*: Secret .* exists 2 times`},
		{"early-finalizer", "crash", `update shops shop-1/web.*: ConfigMap shop-1/web-listing exists`},
		{"state-in-memory", "crash", `: ConfigMap shop-1/web-listing exists`},
		{"crash-loop", "crash", `: process operator, replica 0, exited`},
		{"rollback", "lost-reply", `create services shop-1/web-front: .* was created 2 times`},
		{"dropped-error", "failed-write", `update shops/status shop-1/web.*: Shop shop-1/web has status.conditions\[Ready\]`},
		{"stuck-condition", "failed-write", `: Shop shop-1/web has status.conditions\[Degraded\]`},
		{"hot-loop", "lost-reply", `did not settle .* update shops/status`},
		{"trusted-cache", "stale-cache", `create pods .*: Pod shop-1/web-till-\* was created`},
		{"old-event", "stale-cache", `configmaps .*: ConfigMap shop-1/web-listing exists`},
		{"edge-triggered", "missed-events", `pods .*: ConfigMap shop-1/web-sale exists`},
	} {
		t.Run(c.bug, func(t *testing.T) {
			e := explore(t, exitFail, "shop", "--set", "Bug="+c.bug, "--faults", c.fault)
			isPlanted := func(found reports.Defect) bool { return regexp.MustCompile(c.summary).MatchString(found.Summary) }
			if !slices.ContainsFunc(e.Findings, isPlanted) {
				t.Errorf("no finding matches %s:\n%s", c.summary, e.stdout)
			}
		})
	}
}

func TestSoakExploreFindsNothingInTwentySearchesOfTheHealthyBuild(t *testing.T) {
	for seed := 1; seed <= 20; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { explore(t, exitPass, "shop", "--set", "Bug=none", "--seed", fmt.Sprint(seed)) })
	}
}

// interrupter ends a context when the planted bug's finding is printed.
type interrupter context.CancelFunc

func (interrupt interrupter) Write(data []byte) (int, error) {
	if bytes.Contains(data, []byte(lateOwnerFinding)) {
		interrupt()
	}
	return len(data), nil
}

func TestSoakAnInterruptedExplorationKeepsItsFindingAndSaysWhatIsLeft(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	e := exploreUntil(ctx, t, interrupter(interrupt), exitFail, "shop", "--parallel", "2", "--only", "crash/create/services,missed-events")
	if len(e.Findings) != 1 || !strings.Contains(e.stdout, "Not tried") || e.metric(t, "coverage") >= 1 {
		t.Errorf("got:\n%s", e.stdout)
	}
}
