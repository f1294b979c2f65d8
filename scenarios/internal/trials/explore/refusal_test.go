package explore_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/scenarios"
)

func TestAScenarioThatGivesNothingToExploreIsRefused(t *testing.T) {
	const overLimit = `measurements: [{method: APICalls, params: {process: tiny}, expect: ["calls{verb=create} == 0"]}]`
	for want, steps := range map[string]string{
		"changes no object":       settle,
		"must pass with no fault": order + settle + overLimit,
	} {
		t.Run(want, func(t *testing.T) {
			// The operator starts after the quiet of its settle step would have passed.
			report, dir, err := exploreTiny(t, "-late=2s", steps, scenarios.ExplorePlan{})
			if report != nil || err == nil || !strings.Contains(err.Error(), want) {
				t.Fatalf("got %+v, %v", report, err)
			}
			if left, _ := filepath.Glob(filepath.Join(dir, "*")); !slices.Equal(left, []string{filepath.Join(dir, "trial-1")}) {
				t.Errorf("the folder has %q", left)
			}
		})
	}
}
