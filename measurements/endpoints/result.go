package endpoints

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

const methodName = "EndpointsConsistency"

func violationMetric(k kind) framework.MetricInfo {
	return framework.MetricInfo{Name: k.String(), Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: [...]string{
		missing:    "Violations since the start in which a pod had no endpoint, or a tenant's object no copy on the host.",
		extra:      "Violations since the start in which an endpoint had no pod, or a host object no original.",
		mismatched: "Violations since the start in which address, conditions, ports, node or hostname differed.",
	}[k]}
}

func lagInfo(name, doc string) framework.MetricInfo {
	return framework.MetricInfo{Name: name, Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Doc: doc}
}

// perTenant is a metric's twin with the label `tenant`. It has its own name so that `missing == 1` is about the total alone.
func perTenant(info framework.MetricInfo) framework.MetricInfo {
	info.Doc = fmt.Sprintf("As %s, by the label tenant. It has no upper bound for a tenant that could not be read.", info.Name)
	info.Name = "tenant." + info.Name
	return info
}

var (
	lagMetric       = lagInfo("lag", "From a pod's change to its slice's, or from a tenant's change to the host's.")
	lagAddMetric    = lagInfo("lag_add", "The lag of pods that appear or become ready, or of new tenant objects.")
	lagRemoveMetric = lagInfo("lag_remove", "The lag of pods that go or stop being ready, or of deleted tenant objects.")
	// Too coarse, and absent from too many runs, to gate a comparison.
	triggerLagMetric = framework.MetricInfo{
		Name: "trigger_lag", Unit: reports.Seconds, Better: reports.Neutral, Distribution: true,
		Doc: "From a slice's last-change-trigger-time to its arrival. That time is in whole seconds, from another clock.",
	}

	healMetric = framework.MetricInfo{
		Name: "heal.max", Unit: reports.Seconds, Better: reports.Lower,
		Doc: "The longest violation, from its start until it healed. Open-ended while one goes on.",
	}
	pendingMetric = framework.MetricInfo{
		Name: "differences", Unit: reports.Count,
		Doc: "Differences at the gather, of any age. One that is in both slices and Endpoints counts twice.",
	}
	comparedMetric = framework.MetricInfo{
		Name: "compared", Unit: reports.Count,
		Doc: "Services, or tenants' Endpoints objects, being compared at the gather.",
	}
	tenantsMetric = framework.MetricInfo{
		Name: "tenants", Unit: reports.Count,
		Doc: "Tenants at the gather.",
	}
	unknownMetric = framework.MetricInfo{
		Name: "tenants_unknown", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Doc: "Tenants that could not be compared at the gather, or when they left.",
	}
	remediesMetric = framework.MetricInfo{
		Name: "remedies", Unit: reports.Count,
		Doc: "Remedies applied.",
	}
	failuresMetric = framework.MetricInfo{
		Name: "remedy_failures", Unit: reports.Count, Better: reports.Lower,
		Doc: "Remedies that returned an error.",
	}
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
	return []framework.Method{fold.Define[Config](framework.Method{
		Name: methodName,
		Summary: "Checks that EndpointSlices and Endpoints follow their pods, or that a host cluster's Endpoints follow " +
			"its tenants'.",
		PassRule: "Something was compared, and no difference outlasted the grace, even if it healed later.",
		Metrics:  metrics,
		Actions:  []string{actionJoin, actionLeave},
	}, func() *consistency { return &consistency{} })}
}

func (m *consistency) Write(sheet *fold.Sheet, _ Config) {
	var f summary
	for _, c := range m.comparisons {
		f.include(c, sheet.Now())
		if c.coverage().Stale() != nil {
			sheet.Doubt(c.whyUnknown())
		}
		if c.tenant == "" {
			sheet.Series(pendingMetric, &c.pending)
		} else {
			sheet.With("tenant", c.tenant).Series(pendingMetric, &c.pending)
		}
	}
	sheet = sheet.From(f.watches...)
	for k := missing; k < kinds; k++ {
		sheet.IgnoringGapsUpTo(m.config.Grace).Count(f.violations(violationMetric(k), k))
		sheet.Require(fold.Exactly(k.String(), 0), f.explain(k))
	}
	for d, info := range [directions]framework.MetricInfo{anyDirection: lagMetric, addition: lagAddMetric, removal: lagRemoveMetric} {
		sheet.Durations(info, &m.lags[d], f.overdue[d]...)
	}
	if age := f.unhealed.Seconds(); age > 0 {
		sheet.Duration(healMetric.Of(max(age, f.healSeen), f.healed).Between(max(age, f.healLeast), math.Inf(1)))
	} else if f.healed > 0 {
		sheet.Duration(healMetric.Of(f.healSeen, f.healed).Between(f.healLeast, f.healSeen))
	}
	sheet.Current(pendingMetric.Of(float64(f.differences), f.everCompared), comparedMetric.Of(float64(f.compared), f.everCompared))

	sheet.Violations(f.named...)
	if total := f.sure[missing] + f.sure[extra] + f.sure[mismatched]; total > len(f.named) {
		sheet.Notef("The first %d of %d violations are named.", len(f.named), total)
	}
	if m.crossCluster != nil {
		m.crossCluster.write(sheet, f.unknown)
	} else {
		m.inCluster.write(sheet)
	}
	if f.everCompared == 0 && f.unknown == 0 {
		sheet.Doubt(m.config.nothingSeen())
	}
}

func (f *summary) violations(info framework.MetricInfo, k kind) reports.Metric {
	low, high := float64(f.sure[k]), float64(f.sure[k]+f.unsure[k])
	// The sheet would widen this by itself, but not for a tenant that was unknown when it left.
	if f.unknown > 0 {
		return info.Of(high, f.everCompared).Between(low, math.Inf(1))
	}
	return info.Of(low, f.everCompared).Between(low, high)
}

func (f *summary) explain(k kind) string {
	for _, v := range f.named {
		if v.Kind == k.String() {
			return fmt.Sprintf("%s, for %s (%s)", v.Object, reports.Seconds.Format(v.Seconds), v.Detail)
		}
	}
	if f.sure[k] == 0 && f.unsure[k] > 0 {
		return fmt.Sprintf("a watch was behind while %s differed", f.suspect)
	}
	return ""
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

// write adds each tenant's figures. A tenant that left and came back has one set.
func (a *crossCluster) write(sheet *fold.Sheet, unknown int) {
	own := map[string]*summary{}
	var members, remedied, failed int
	for _, t := range a.tenants {
		own[t.tenant] = cmp.Or(own[t.tenant], &summary{})
		own[t.tenant].include(t.comparison, sheet.Now())
		if !t.left {
			members++
		}
		remedied += t.remedies.done
		failed += t.remedies.failed
		if t.remedies.lastError != nil {
			sheet.Notef("A remedy for %s failed: %v", t.tenant, t.remedies.lastError)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		f := own[name]
		sheet := sheet.With("tenant", name).From(f.watches...)
		for k := missing; k < kinds; k++ {
			sheet.IgnoringGapsUpTo(a.config.Grace).Count(f.violations(perTenant(violationMetric(k)), k))
		}
		sheet.Durations(perTenant(lagMetric), a.tenantLag[name], f.overdue[anyDirection]...)
	}
	sheet.Given(tenantsMetric.Of(float64(members), 1), unknownMetric.Of(float64(unknown), 1))
	if a.config.remedy() != nil {
		sheet.Given(remediesMetric.Of(float64(remedied), remedied+failed), failuresMetric.Of(float64(failed), remedied+failed))
	}
	if a.collision != "" {
		sheet.Notef("Several tenants map to the host's %s, and each is compared with it.", a.collision)
	}
}
