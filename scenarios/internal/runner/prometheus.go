package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters/prometheus"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
)

// findPrometheus refuses a run whose Prometheus cannot be had, before any cluster is touched.
func (r *run) findPrometheus(ctx context.Context) (err error) {
	switch o := r.options; {
	case o.PrometheusInterval < 0:
		return errors.New("the time between Prometheus' scrapes cannot be negative")
	case !o.Prometheus || o.PrometheusURL != "":
		return nil
	}
	options := r.options.Provider
	options.Progress = func(line string) { r.Logf("%s", line) }
	r.prometheus, err = prometheus.Find(ctx, options)
	return err
}

// startPrometheus gives one to the first cluster, and to each other that has queries.
func (r *run) startPrometheus(s *site, env *framework.EnvOptions) error {
	config := prometheus.Config{Program: r.prometheus, Cluster: s.Cluster, Processes: env.Processes, Monitors: r.plan.Monitors, Interval: r.options.PrometheusInterval}
	for _, call := range r.plan.Calls() {
		if call.Cluster == s.Name {
			config.Queries = append(config.Queries, call.Queries()...)
		}
	}
	if r.prometheus == "" || s != r.sites[0] && len(config.Queries) == 0 {
		return nil
	}
	private, err := r.settings.PrivateDir()
	if err == nil {
		config.Dir, err = os.MkdirTemp(private, "prometheus-")
	}
	if err == nil {
		s.prometheus, err = prometheus.Start(config)
	}
	if err != nil {
		return fmt.Errorf("starting Prometheus: %w", err)
	}
	r.Logf("Prometheus for cluster %s is at %s", s.Name, s.prometheus.URL())
	env.Prometheus, env.PrometheusURL = s.prometheus, s.prometheus.URL()
	return nil
}

func (s *site) stopPrometheus() {
	if s.prometheus != nil {
		s.prometheus.Close()
	}
}

// gates is what [Gates] returns.
type gates func(method, identifier string, always bool) bool

// Gates returns the test of whether skipping a measurement makes the run inconclusive.
// always is for a part that is known to have a limit.
func Gates(scenario *plan.Scenario, options Options) func(method, identifier string, always bool) bool {
	gating := map[[2]string]bool{}
	for _, call := range scenario.Calls() {
		if call.Gates() {
			gating[[2]string{call.Method.Name, call.Identifier}] = true
		}
	}
	return func(method, identifier string, always bool) bool {
		asked := options.Prometheus || options.PrometheusURL != ""
		return asked && !slices.Contains(options.AllowSkip, method) && (always || gating[[2]string{method, identifier}])
	}
}

func (g gates) unjudged(report *reports.Report) (findings []reports.Finding) {
	var names, methods []string
	for _, result := range report.Measurements {
		// An expectation that names no query is a limit on those that were skipped too.
		onAll := slices.ContainsFunc(result.Checks, func(c reports.Check) bool { return !c.Default && !strings.Contains(c.Expect, "query=") })
		reason, part := result.Reason, slices.IndexFunc(result.Checks, func(c reports.Check) bool { return c.Verdict == reports.Skipped && (c.Metric != "" || onAll) })
		if part >= 0 {
			reason = result.Checks[part].Reason
		}
		if (part >= 0 || result.Verdict == reports.Skipped) && g(result.Method, result.Identifier, part >= 0) {
			names, methods = append(names, fmt.Sprintf("%s (%s)", result.Identifier, reason)), append(methods, result.Method)
		}
	}
	if len(names) == 0 {
		return nil
	} else if len(names) > 3 {
		names = append(names[:3], fmt.Sprintf("and %d more", len(names)-3))
	}
	slices.Sort(methods)
	return []reports.Finding{{Verdict: reports.Inconclusive, Reason: fmt.Sprintf("Prometheus was asked for, but limits could not be judged: %s; --allow-skip %s accepts that",
		strings.Join(names, ", "), strings.Join(slices.Compact(methods), ","))}}
}
