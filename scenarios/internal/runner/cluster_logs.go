package runner

import (
	"path/filepath"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/logdir"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

func (r *run) logDir(c *cluster) string {
	return filepath.Join(r.options.ReportDir, "logs", steps.FileNameOf(c.Name))
}

// saveLogs puts the logs of a cluster's programs into the report's folder.
func (r *run) saveLogs(c *cluster) {
	collector, ok := c.Cluster.(clusters.LogCollector)
	if !ok {
		return
	}
	r.Statusf("saving the logs of cluster %s", c.Name)
	dir, err := r.collectLogs(collector, r.logDir(c))
	if err != nil {
		r.Warnf("the logs of cluster %s could not be saved: %v", c.Name, err)
		return
	}
	r.Logf("the logs of cluster %s are in %s", c.Name, dir)
}

func (r *run) collectLogs(collector clusters.LogCollector, wanted string) (dir string, err error) {
	ctx, cancel := r.ending(logsTimeout)
	defer cancel()
	private, err := r.settings.PrivateDir()
	if err != nil {
		return "", err
	}
	return logdir.Save(r.plan.Redactor, private, wanted, func(dir string) error { return collector.CollectLogs(ctx, dir) })
}
