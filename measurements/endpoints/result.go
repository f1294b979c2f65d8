package endpoints

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

const methodName = "EndpointsConsistency"

func violationMetric(k kind) framework.MetricInfo {
	return framework.MetricInfo{Name: k.String(), Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: [...]string{
		missing:    "Violations since Start in which a pod had no endpoint, or a tenant's object no copy on the host.",
		extra:      "Violations since Start in which an endpoint had no pod, or a host object no original.",
		mismatched: "Violations since Start in which address, conditions, ports, node or hostname differed.",
	}[k]}
}

func lagInfo(name, doc string) framework.MetricInfo {
	return framework.MetricInfo{Name: name, Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Doc: doc}
}

// perTenant is a metric's twin with the label `tenant`. It has its own name so that `missing == 1` is about the total alone.
func perTenant(info framework.MetricInfo) framework.MetricInfo {
	info.Name, info.Doc = "tenant."+info.Name, fmt.Sprintf("As %s, by the label tenant. An unknown tenant's is open-ended.", info.Name)
	return info
}

var (
	lagMetric       = lagInfo("lag", "From a pod's change to its slice's, or from a tenant's change to the host's.")
	lagAddMetric    = lagInfo("lag_add", "The lag of pods that appear or become ready, or of new tenant objects.")
	lagRemoveMetric = lagInfo("lag_remove", "The lag of pods that go or stop being ready, or of deleted tenant objects.")
	// Too coarse, and absent from too many runs, to gate a comparison.
	triggerLagMetric = framework.MetricInfo{Name: "trigger_lag", Unit: reports.Seconds, Better: reports.Neutral, Distribution: true, Doc: "From a slice's last-change-trigger-time to its arrival. That time is in whole seconds, from another clock."}

	healMetric     = framework.MetricInfo{Name: "heal.max", Unit: reports.Seconds, Better: reports.Lower, Doc: "The longest violation, from its start until it healed. Open-ended while one goes on."}
	pendingMetric  = framework.MetricInfo{Name: "differences", Unit: reports.Count, Doc: "Differences at Gather, of any age. Slices and Endpoints count apart."}
	comparedMetric = framework.MetricInfo{Name: "compared", Unit: reports.Count, Doc: "Services, or tenants' Endpoints objects, being compared at Gather."}
	tenantsMetric  = framework.MetricInfo{Name: "tenants", Unit: reports.Count, Doc: "Tenants at Gather."}
	unknownMetric  = framework.MetricInfo{Name: "tenants_unknown", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "Tenants that could not be compared at Gather, or when they left."}
	remediesMetric = framework.MetricInfo{Name: "remedies", Unit: reports.Count, Doc: "Remedies applied."}
	failuresMetric = framework.MetricInfo{Name: "remedy_failures", Unit: reports.Count, Better: reports.Lower, Doc: "Remedies that returned an error."}
)

// Methods describes EndpointsConsistency to scenario files.
func Methods() []framework.Method {
	metrics := []framework.MetricInfo{
		violationMetric(missing), violationMetric(extra), violationMetric(mismatched),
		lagMetric, lagAddMetric, lagRemoveMetric, triggerLagMetric, healMetric, pendingMetric, comparedMetric,
		tenantsMetric, unknownMetric, remediesMetric, failuresMetric,
	}
	for _, info := range metrics[:4] {
		metrics = append(metrics, perTenant(info))
	}
	return []framework.Method{framework.Define(framework.Method{
		Name:     methodName,
		Summary:  "Checks that EndpointSlices and Endpoints follow their pods, or that a host cluster's Endpoints follow its tenants'.",
		PassRule: "Something was compared, and no difference outlasted the grace, even if it healed later.",
		Metrics:  metrics,
		Actions:  []string{actionJoin, actionLeave},
	}, New)}
}

// summary adds up the comparisons of one measurement.
type summary struct {
	findings
	gap                   time.Duration
	compared, differences int
}

func (s *summary) include(c *comparison, f findings) {
	for k := range kinds {
		s.sure[k] += f.sure[k]
		s.unsure[k] += f.unsure[k]
	}
	s.named = append(s.named, f.named...)
	s.keepFirstNames()
	s.suspect, s.openEnded = cmp.Or(s.suspect, f.suspect), s.openEnded || f.openEnded
	s.unconfirmed = s.unconfirmed || f.unconfirmed
	s.healed, s.healSeen, s.healLeast = s.healed+f.healed, max(s.healSeen, f.healSeen), max(s.healLeast, f.healLeast)
	s.unhealed, s.gap = max(s.unhealed, f.unhealed), max(s.gap, f.longestGap())
	s.behind = append(s.behind, f.behind...)
	s.compared, s.differences = s.compared+c.compared, s.differences+len(c.open)
}

func (f findings) violations(info framework.MetricInfo, k kind, samples int) reports.Metric {
	low, high := float64(f.sure[k]), float64(f.sure[k]+f.unsure[k])
	value := low
	if f.unconfirmed {
		value = high
	}
	if f.openEnded {
		high = math.Inf(1)
	}
	return info.Of(value, samples).Between(low, high)
}

// addLag adds a distribution with the changes that are overdue. A lossy gap may hide lags as long as itself.
func addLag(r *reports.Result, like reports.Metric, samples *reports.Samples, behind []overdueStep, only direction, gap time.Duration) {
	samples = samples.Clone()
	for _, step := range behind {
		if only == sideways || step.direction == only {
			samples.AddUnfinished(step.age)
		}
	}
	first := len(r.Metrics)
	r.AddSamples(like, samples)
	for i := first; i < len(r.Metrics); i++ {
		low, high := r.Metrics[i].Bounds()
		r.Metrics[i] = r.Metrics[i].Between(low, max(high, gap.Seconds()))
	}
}

// report adds the totals and the pass rule.
func (s *summary) report(r *reports.Result, lags *lags, samples int) {
	for k := missing; k < kinds; k++ {
		r.Add(s.violations(violationMetric(k), k, samples))
	}
	addLag(r, lagMetric.Like(), &lags.all, s.behind, sideways, s.gap)
	addLag(r, lagAddMetric.Like(), &lags.additions, s.behind, addition, s.gap)
	addLag(r, lagRemoveMetric.Like(), &lags.removals, s.behind, removal, s.gap)
	if s.unhealed > 0 {
		age := s.unhealed.Seconds()
		r.Add(healMetric.Of(max(age, s.healSeen), s.healed).Between(max(age, s.healLeast), math.Inf(1)))
	} else if s.healed > 0 {
		r.Add(healMetric.Of(s.healSeen, s.healed).Between(s.healLeast, s.healSeen))
	}
	r.Add(pendingMetric.Of(float64(s.differences), samples), comparedMetric.Of(float64(s.compared), samples))

	r.Violations = s.named
	if total := s.sure[missing] + s.sure[extra] + s.sure[mismatched]; total > len(s.named) {
		r.Notes = append(r.Notes, fmt.Sprintf("The first %d of %d violations are named.", len(s.named), total))
	}
	for k := missing; k < kinds; k++ {
		r.Require(k.String()+" == 0", s.explain(k))
	}
}

func (s *summary) explain(k kind) string {
	for _, v := range s.named {
		if v.Kind == k.String() {
			return fmt.Sprintf("%s, for %s (%s)", v.Object, reports.Seconds.Format(v.Seconds), v.Detail)
		}
	}
	switch {
	case s.sure[k] > 0:
		return ""
	case s.unsure[k] > 0:
		return fmt.Sprintf("a watch was behind while %s differed", s.suspect)
	case s.gap > 0:
		return fmt.Sprintf("changes went unseen for %s", reports.Seconds.Format(s.gap.Seconds()))
	default:
		return ""
	}
}

func (m *Measurement) result() reports.Result {
	r, now := reports.Result{Method: methodName}, m.env.Now()
	var (
		total   summary
		samples int
		doubts  []string
	)
	for _, c := range m.comparisons() {
		f := c.findings(now)
		total.include(c, f)
		samples += c.everCompared
		if c.stale != nil {
			doubts = append(doubts, c.whyUnknown())
		}
		series := pendingMetric.Like()
		if c.tenant != "" {
			series.Labels = map[string]string{"tenant": c.tenant}
		}
		r.AddTimeline(series, &c.pending, now)
	}
	total.report(&r, m.lags, samples)
	if m.across != nil {
		m.across.report(&r, now)
	} else {
		m.within.report(&r)
	}
	for _, doubt := range doubts {
		r.Doubt(doubt)
	}
	if samples == 0 && len(doubts) == 0 {
		r.Doubt(m.config.nothingSeen())
	}
	return r
}

func (c *comparison) whyUnknown() string {
	if c.tenant == "" {
		return fmt.Sprintf("the view may be stale: %v", c.stale)
	}
	return fmt.Sprintf("tenant %s is unknown: %v", c.tenant, c.stale)
}

func (c Config) nothingSeen() string {
	parts := []string{"no Service with a selector was seen"}
	if c.Against != "" {
		parts = []string{"no tenant's Endpoints were seen"}
	}
	if c.Namespace != "" {
		parts = append(parts, "in "+c.Namespace)
	}
	if c.LabelSelector != "" {
		parts = append(parts, "matching "+c.LabelSelector)
	}
	return strings.Join(parts, " ")
}

// report adds each tenant's figures. A tenant that left and came back has one set.
func (a *across) report(r *reports.Result, now time.Time) {
	var names []string
	stays := map[string][]*tenant{}
	var members, unknown, remedied, failed int
	for _, t := range a.tenants {
		if stays[t.tenant] = append(stays[t.tenant], t); len(stays[t.tenant]) == 1 {
			names = append(names, t.tenant)
		}
		if !t.left {
			members++
		}
		if t.stale != nil {
			unknown++
		}
		remedied, failed = remedied+t.remedies.done, failed+t.remedies.failed
		if t.remedies.lastError != nil {
			r.Notes = append(r.Notes, fmt.Sprintf("A remedy for %s failed: %v", t.tenant, t.remedies.lastError))
		}
	}
	for _, name := range names {
		var own summary
		samples, labels := 0, map[string]string{"tenant": name}
		for _, t := range stays[name] {
			own.include(t.comparison, t.findings(now))
			samples += t.everCompared
		}
		for k := missing; k < kinds; k++ {
			metric := own.violations(perTenant(violationMetric(k)), k, samples)
			metric.Labels = labels
			r.Add(metric)
		}
		like := perTenant(lagMetric).Like()
		like.Labels = labels
		addLag(r, like, a.tenantLag[name], own.behind, sideways, own.gap)
	}
	r.Add(tenantsMetric.Of(float64(members), 1), unknownMetric.Of(float64(unknown), 1))
	if a.config.remedy() != nil {
		r.Add(remediesMetric.Of(float64(remedied), remedied+failed), failuresMetric.Of(float64(failed), remedied+failed))
	}
	if a.collision != "" {
		r.Notes = append(r.Notes, fmt.Sprintf("Several tenants map to the host's %s, and each is compared with it.", a.collision))
	}
}
