package compare

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
)

// scope says which runs must share a trait.
type scope int

const (
	allRuns scope = iota
	eachSide
	noRuns
)

// trait is one way in which runs can be set up differently.
type trait struct {
	name  string
	scope scope
	// of returns "" for a run that does not record the trait.
	of func(reports.Run) string
}

func traits(runs []*reports.Report) []trait {
	all := []trait{
		{"scenario", allRuns, func(r reports.Run) string { return r.Scenario }},
		{"provider", allRuns, perCluster(func(c reports.Cluster) string { return c.Provider })},
		{"number of nodes", allRuns, perCluster(func(c reports.Cluster) string { return strconv.Itoa(c.Nodes) })},
		{"number of simulated nodes", allRuns, perCluster(func(c reports.Cluster) string {
			if c.Provider == "local" {
				return "all"
			}
			return strconv.Itoa(c.SimulatedNodes)
		})},
		{"Kubernetes version", eachSide, perCluster(func(c reports.Cluster) string { return c.KubernetesVersion })},
		{"control plane's tuning", eachSide, perCluster(func(c reports.Cluster) string { return cmp.Or(c.Tuning, "none") })},
		{"simulated pods' timing", eachSide, perCluster(func(c reports.Cluster) string { return cmp.Or(c.PodDelays, "the default") })},
		{"scenario's digest", eachSide, func(r reports.Run) string { return layout.Clip(r.ScenarioDigest, 20) }},
		{"tool's version", noRuns, func(r reports.Run) string { return r.ToolVersion }},
	}
	keys := map[string]bool{}
	for _, r := range runs {
		for key := range r.Run.Values {
			keys[key] = true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		all = append(all, trait{"value of " + key, eachSide, func(r reports.Run) string {
			if value, ok := r.Values[key]; ok {
				return strconv.Quote(value)
			}
			return "unset"
		}})
	}
	return all
}

func perCluster(of func(reports.Cluster) string) func(reports.Run) string {
	return func(r reports.Run) string {
		parts := make([]string, len(r.Clusters))
		for i, c := range r.Clusters {
			parts[i] = of(c)
		}
		return strings.Join(parts, "+")
	}
}

// among lists the distinct values that the runs record.
func (t trait) among(runs ...[]*reports.Report) []string {
	var values []string
	for _, r := range slices.Concat(runs...) {
		if v := t.of(r.Run); v != "" && !slices.Contains(values, v) {
			values = append(values, v)
		}
	}
	return values
}

// listDifferences reports whether the sides are alike enough to be compared.
func (c *Comparison) listDifferences(allowMismatch bool) (comparable bool) {
	// A run that was cut short may not have had its cluster yet.
	base, next := complete(c.Base.Reports), complete(c.New.Reports)
	all := slices.Concat(base, next)
	spell := func(values []string) string {
		if len(values) == 0 {
			return "not recorded"
		}
		return strings.Join(layout.First(values, 3), " or ")
	}
	comparable = true
	for _, t := range traits(all) {
		if len(t.among(all)) < 2 {
			continue
		}
		line := fmt.Sprintf("the %s is %s in the base runs and %s in the new", t.name, spell(t.among(base)), spell(t.among(next)))
		c.Differences = append(c.Differences, line)
		isMixed := len(t.among(base)) > 1 || len(t.among(next)) > 1
		switch {
		case allowMismatch || t.scope == noRuns:
		case isMixed:
			comparable = false
			c.problem(reports.Inconclusive, "a side mixes runs that were set up differently: %s (--allow-mismatch compares them anyway)", line)
		case t.scope == allRuns:
			comparable = false
			c.problem(reports.Inconclusive, "the runs are not comparable: %s (--allow-mismatch compares them anyway)", line)
		}
	}
	if slices.ContainsFunc(all, func(r *reports.Report) bool { return len(r.Run.Clusters) == 0 }) {
		c.Notes = append(c.Notes, "Some runs do not record their cluster, so its size and provider could not be checked.")
	}
	return comparable
}
