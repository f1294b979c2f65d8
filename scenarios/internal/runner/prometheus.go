package runner

import (
	"os"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters/prometheus"
)

// findPrometheus refuses a run whose Prometheus cannot be had, before any cluster is touched.
func (r *run) findPrometheus() (err error) {
	if !r.options.Prometheus || r.options.PrometheusURL != "" {
		return nil
	}
	options := r.options.Provider
	options.Progress = r.logLine
	r.prometheusPath, err = prometheus.Find(r.caller, options)
	return err
}

// startPrometheus gives a Prometheus to the first cluster, and to each other cluster that has queries.
func (r *run) startPrometheus(c *cluster, env *framework.EnvOptions) error {
	var queries []string
	for _, call := range r.plan.Calls() {
		if call.Cluster == c.Name {
			queries = append(queries, call.Needs.Queries...)
		}
	}
	wanted := c == r.clusters[0] || len(queries) > 0
	if r.prometheusPath == "" || !wanted {
		return nil
	}
	private, err := r.settings.PrivateDir()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(private, "prometheus-")
	if err != nil {
		return err
	}
	c.prometheus, err = prometheus.Start(prometheus.Config{
		Program:   r.prometheusPath,
		Dir:       dir,
		Cluster:   c.Cluster,
		Processes: env.Processes,
		Monitors:  r.plan.Monitors,
		Interval:  r.options.PrometheusInterval,
		Queries:   queries,
	})
	if err != nil {
		return err
	}
	r.Logf("Prometheus for cluster %s is at %s", c.Name, c.prometheus.URL())
	env.Prometheus, env.PrometheusURL = c.prometheus, c.prometheus.URL()
	return nil
}
