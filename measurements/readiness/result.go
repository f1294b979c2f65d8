package readiness

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

const methodName = "ClusterReadiness"

var (
	metricReady = framework.MetricInfo{
		Name: "ready", Unit: reports.Count, Better: reports.Higher, Exact: true,
		Doc: "1 if the cluster is ready at the gather, else 0. Every metric but clusters has the label cluster.",
	}
	metricAvailability = framework.MetricInfo{
		Name: "availability", Unit: reports.Ratio, Better: reports.Higher,
		Doc: "The share of the time during which the latest probe was good. The thresholds do not affect it.",
	}
	metricTransitions = framework.MetricInfo{
		Name: "transitions", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Doc: "How often the cluster entered or left the state ready. An outage that has ended counts twice.",
	}
	metricOutages = framework.MetricInfo{
		Name: "outages", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Doc: "Periods in which the cluster was not ready.",
	}
	metricOutageMax = framework.MetricInfo{
		Name: "outage.max", Unit: reports.Seconds, Better: reports.Lower,
		Doc: "The longest run of failed probes, however few, from the first of them to the next good probe.",
	}
	metricProbes = framework.MetricInfo{
		Name: "probes", Unit: reports.Count,
		Adds: true,
		Labels: []framework.Label{
			{Name: "cluster"},
			{Name: "state", Values: []string{string(Ready), string(NotReady), string(Offline), string(Unauthorised)}},
		},
		Doc: "Probes, by the label state: ready, not_ready, offline or unauthorised.",
	}
	metricLatency = framework.MetricInfo{
		Name: "probe_latency", Unit: reports.Seconds, Better: reports.Lower, Distribution: true,
		Doc: "The time of the probes that got an answer.",
	}
	metricNodes = framework.MetricInfo{
		Name: "nodes", Unit: reports.Count,
		Doc: "The cluster's nodes. Absent if they were never readable.",
	}
	metricReadyNodes = framework.MetricInfo{
		Name: "nodes.ready", Unit: reports.Count, Better: reports.Higher, Exact: true,
		Doc: "Nodes whose Ready condition is True.",
	}
	metricZones = framework.MetricInfo{
		Name: "zones", Unit: reports.Count,
		Doc: "Distinct zones of the nodes, as last known.",
	}
	metricRegions = framework.MetricInfo{
		Name: "regions", Unit: reports.Count,
		Doc: "Distinct regions of the nodes, as last known.",
	}
	metricClusters = framework.MetricInfo{
		Name: "clusters", Unit: reports.Count,
		Doc: "The clusters being probed at the gather.",
	}
)

// Methods returns ClusterReadiness, for scenario files.
func Methods() []framework.Method {
	return []framework.Method{fold.Define[Config](framework.Method{
		Name:     methodName,
		Summary:  "Probes the API servers of any number of clusters, and measures their availability and outages.",
		PassRule: "Every cluster is ready at the gather, or within wait. An outage that has ended fails only an expectation.",
		Metrics: []framework.MetricInfo{
			metricReady, metricAvailability, metricTransitions, metricOutages, metricOutageMax, metricProbes,
			metricLatency, metricNodes, metricReadyNodes, metricZones, metricRegions, metricClusters,
		},
	}, func() *fleet { return &fleet{} })}
}

func (f *fleet) Write(sheet *fold.Sheet, _ Config) {
	var unready []string
	members := 0
	for _, c := range f.clusters {
		own := sheet.With("cluster", c.name).From(c.session.probes)
		if len(c.probes) > 0 {
			c.write(own, f.config.Period)
			c.writeNodes(own.From(c.session.nodes))
		}
		if !c.member {
			sheet.Notef("cluster %s has left", c.name)
			continue
		}
		members++
		if c.state == "" {
			sheet.Doubt(c.whyUnready())
		} else if !c.last.ok() {
			unready = append(unready, c.name+" is "+c.last.describe())
		}
	}
	count := metricClusters.Of(float64(members), 1)
	if f.secrets != nil {
		sheet.From(f.secrets).Current(count)
	} else {
		sheet.Given(count)
	}
	for _, name := range slices.Sorted(maps.Keys(f.shadowed)) {
		sheet.Doubt("Secret " + name + " was not probed, as another cluster has that name")
	}
	switch {
	case sheet.Has(metricReady.Name):
		sheet.Require(fold.Exactly(metricReady.Name, 1), strings.Join(unready[:min(len(unready), 5)], "; "))
	case sheet.Has(metricAvailability.Name):
		sheet.Decide(metricClusters.Name, reports.Pass, "")
	default:
		sheet.Decide(metricClusters.Name, reports.Inconclusive, "no cluster was probed")
	}
}

func (r *probeHistory) write(sheet *fold.Sheet, period time.Duration) {
	switch {
	case r.state == Ready && r.streak > 0:
		sheet.Current(metricReady.Of(1, 1).Between(0, 1))
	case r.state == Ready:
		sheet.Current(metricReady.Of(1, 1))
	case r.state != "":
		sheet.Current(metricReady.Of(0, 1))
	}
	probes := r.probes[Ready] + r.probes[NotReady] + r.probes[Offline] + r.probes[Unauthorised]
	availability := metricAvailability.Of(float64(r.probes[Ready])/float64(probes), probes)
	if watched := r.up + r.down; watched > 0 {
		all := float64(watched + r.unwatched)
		least, most := float64(r.up)/all, float64(r.up+r.unwatched)/all
		availability = metricAvailability.Of(float64(r.up)/float64(watched), probes).Between(least, most)
	}
	sheet.Mean(availability)
	r.writeOutages(sheet, probes, period)

	for _, state := range []State{Ready, NotReady, Offline, Unauthorised} {
		sheet.With("state", string(state)).Given(metricProbes.Of(float64(r.probes[state]), probes))
	}
	sheet.Durations(metricLatency, &r.latency)
	sheet.Series(metricReady, &r.timeline)
}

func (r *probeHistory) writeOutages(sheet *fold.Sheet, probes int, period time.Duration) {
	counts := []reports.Metric{metricTransitions.Of(float64(r.transitions), probes), metricOutages.Of(float64(r.outages), probes)}
	for _, m := range counts {
		if r.unwatched > 0 {
			m = m.Between(m.Value, math.Inf(1))
		}
		sheet.Count(m)
	}
	if r.unwatched > 0 {
		sheet.Notef("cluster %s went unprobed for %s", r.name, reports.Seconds.Format(r.unwatched.Seconds()))
	}

	longest, most := r.longest, r.longest.Most.Seconds()
	sheet.Violations(r.named...)
	if r.inOutage() {
		var violation reports.Violation
		longest, violation = r.outageUntil(r.last.Ended, false)
		most = math.Inf(1)
		sheet.Violations(violation)
	} else if r.streak > 0 {
		longest = r.longestWithStreak(r.last.Ended)
		most = math.Inf(1)
	}
	outageMax := metricOutageMax.Of(longest.Seen.Seconds(), probes).Between(longest.Least.Seconds(), most)
	outageMax.Resolution = period.Seconds() // a shorter outage can fall between two probes
	sheet.Max(outageMax)
}

func (c *cluster) writeNodes(sheet *fold.Sheet) {
	t := c.latestNodes()
	if t.Read || len(t.Zones)+len(t.Regions) > 0 {
		sheet.Given(metricZones.Of(float64(len(t.Zones)), 1), metricRegions.Of(float64(len(t.Regions)), 1))
	}
	if len(t.Zones) > 0 {
		sheet.Notef("cluster %s has zones %s", c.name, strings.Join(t.Zones, ", "))
	}
	if len(t.Regions) > 0 {
		sheet.Notef("cluster %s has regions %s", c.name, strings.Join(t.Regions, ", "))
	}
	if sheet.Coverage().Stale() != nil {
		sheet.Notef("the nodes of cluster %s could not be read at the gather", c.name)
	}
	if c.member && t.Read {
		sheet.Current(metricNodes.Of(float64(t.Nodes), 1), metricReadyNodes.Of(float64(t.Ready), 1))
	}
}
