package readiness

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

const methodName = "ClusterReadiness"

var (
	metricReady        = framework.MetricInfo{Name: "ready", Unit: reports.Count, Better: reports.Higher, Exact: true, Doc: "1 if the cluster is ready at gather, else 0. Every metric but clusters has the label cluster."}
	metricAvailability = framework.MetricInfo{Name: "availability", Unit: reports.Ratio, Better: reports.Higher, Doc: "The share of the time in which the last probe had succeeded, whatever the thresholds."}
	metricTransitions  = framework.MetricInfo{Name: "transitions", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "How often the state entered or left ready. An outage that has ended is two."}
	metricOutages      = framework.MetricInfo{Name: "outages", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "Spells in a state other than ready."}
	metricOutageMax    = framework.MetricInfo{Name: "outage.max", Unit: reports.Seconds, Better: reports.Lower, Doc: "The longest outage, from its first failed probe to its first good one."}
	metricProbes       = framework.MetricInfo{Name: "probes", Unit: reports.Count, Doc: "Probes, by the label state: ready, not_ready, offline or unauthorised."}
	metricLatency      = framework.MetricInfo{Name: "probe_latency", Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Doc: "The time of the probes that got an answer."}
	metricNodes        = framework.MetricInfo{Name: "nodes", Unit: reports.Count, Doc: "The cluster's nodes. Absent if they were never readable."}
	metricReadyNodes   = framework.MetricInfo{Name: "nodes.ready", Unit: reports.Count, Better: reports.Higher, Exact: true, Doc: "Nodes whose Ready condition is True."}
	metricZones        = framework.MetricInfo{Name: "zones", Unit: reports.Count, Doc: "Distinct zones of the nodes, as last known."}
	metricRegions      = framework.MetricInfo{Name: "regions", Unit: reports.Count, Doc: "Distinct regions of the nodes, as last known."}
	metricClusters     = framework.MetricInfo{Name: "clusters", Unit: reports.Count, Doc: "The clusters being probed at gather."}
)

// Methods returns ClusterReadiness, for scenario files.
func Methods() []framework.Method {
	return []framework.Method{framework.Define(framework.Method{
		Name:     methodName,
		Summary:  "Probes the API servers of any number of clusters, and measures their availability and outages.",
		PassRule: "Every cluster is ready at gather, or within wait. An outage that has ended fails only an expectation.",
		Metrics: []framework.MetricInfo{
			metricReady, metricAvailability, metricTransitions, metricOutages, metricOutageMax, metricProbes,
			metricLatency, metricNodes, metricReadyNodes, metricZones, metricRegions, metricClusters,
		},
	}, New)}
}

func (m *Measurement) result(nodesCurrent map[*session]bool, cutShort bool) reports.Result {
	r := reports.Result{Method: methodName}
	members := len(m.members())
	r.Add(metricClusters.Of(float64(members), 1))
	var unready []string
	judged := false
	for _, name := range slices.Sorted(maps.Keys(m.clusters)) {
		c := m.clusters[name]
		if len(c.probes) > 0 {
			c.addHistory(&r)
			c.addTopology(&r, nodesCurrent[c.session])
		}
		switch {
		case c.session == nil:
			r.Notes = append(r.Notes, "cluster "+name+" has left")
		case c.state == "":
			r.Doubt("cluster " + name + " has had no probe")
		default:
			judged = true
			c.addReady(&r, cutShort)
			if !c.last.ok() {
				unready = append(unready, name+" is "+c.last.describe())
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.shadowed)) {
		r.Doubt(fmt.Sprintf("Secret %s was not probed, as another cluster has that name", name))
	}
	switch {
	case judged:
		r.Require("ready == 1", strings.Join(unready[:min(len(unready), 5)], "; "))
	case slices.ContainsFunc(r.Metrics, func(m reports.Metric) bool { return m.Name == metricAvailability.Name }):
		r.Decide(metricClusters.Name, reports.Pass, "")
	default:
		r.Decide(metricClusters.Name, reports.Inconclusive, "no cluster was probed")
	}
	return r
}

func (c *cluster) labelled(m reports.Metric) reports.Metric {
	m.Labels = map[string]string{"cluster": c.name}
	return m
}

func (c *cluster) addReady(r *reports.Result, cutShort bool) {
	ready := metricReady.Of(0, 1)
	if c.state == Ready {
		ready.Value = 1
	}
	if cutShort || c.state == Ready && c.streak > 0 {
		ready = ready.Between(0, 1)
	}
	r.Add(c.labelled(ready))
}

func (c *cluster) addHistory(r *reports.Result) {
	probes := 0
	for _, n := range c.probes {
		probes += n
	}
	availability := metricAvailability.Of(float64(c.probes[Ready])/float64(probes), probes)
	if watched := c.up + c.down; watched > 0 {
		all := float64(watched + c.unwatched)
		availability = metricAvailability.Of(float64(c.up)/float64(watched), probes).Between(float64(c.up)/all, float64(c.up+c.unwatched)/all)
	}
	r.Add(c.labelled(availability))

	for _, m := range []reports.Metric{metricTransitions.Of(float64(c.transitions), probes), metricOutages.Of(float64(c.outages), probes)} {
		if c.unwatched > 0 {
			m = m.Between(m.Value, math.Inf(1))
		}
		r.Add(c.labelled(m))
	}
	if c.unwatched > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("cluster %s went unprobed for %s", c.name, reports.Seconds.Format(c.unwatched.Seconds())))
	}

	longest, high := c.longest, c.longest.high.Seconds()
	r.Violations = append(r.Violations, c.named...)
	if c.inOutage() {
		length, violation := c.outageUntil(c.last.ended, false)
		longest, high = longest.max(length), math.Inf(1)
		r.Violations = append(r.Violations, violation)
	}
	r.Add(c.labelled(metricOutageMax.Of(longest.seen.Seconds(), probes).Between(longest.low.Seconds(), high)))

	for _, state := range []State{Ready, NotReady, Offline, Unauthorised} {
		m := c.labelled(metricProbes.Of(float64(c.probes[state]), probes))
		m.Labels["state"] = string(state)
		r.Add(m)
	}
	r.AddSamples(c.labelled(metricLatency.Like()), &c.latency)
	r.AddTimeline(c.labelled(metricReady.Like()), &c.timeline, c.last.ended)
}

func (c *cluster) addTopology(r *reports.Result, current bool) {
	t := &c.topology
	zones, regions := t.zones.list(), t.regions.list()
	if t.read || len(zones)+len(regions) > 0 {
		r.Add(c.labelled(metricZones.Of(float64(len(zones)), 1)), c.labelled(metricRegions.Of(float64(len(regions)), 1)))
	}
	if len(zones) > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("cluster %s has zones %s", c.name, strings.Join(zones, ", ")))
	}
	if len(regions) > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("cluster %s has regions %s", c.name, strings.Join(regions, ", ")))
	}
	if c.session == nil {
		return
	}
	if !current {
		r.Notes = append(r.Notes, "the nodes of cluster "+c.name+" could not be read at gather")
	}
	for _, m := range []reports.Metric{metricNodes.Of(float64(t.nodes), 1), metricReadyNodes.Of(float64(t.ready), 1)} {
		if !current {
			m = m.Between(0, math.Inf(1))
		}
		if t.read {
			r.Add(c.labelled(m))
		}
	}
}
