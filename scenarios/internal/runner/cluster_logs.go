package runner

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/internal/redact"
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

// collectLogs goes by way of a private folder, as a program's log may quote an object with a secret in it.
func (r *run) collectLogs(collector clusters.LogCollector, wanted string) (dir string, err error) {
	ctx, cancel := r.ending(logsTimeout)
	defer cancel()
	raw, err := r.privateSubdir("logs-")
	if err != nil {
		return "", err
	}
	collectErr := collector.CollectLogs(ctx, raw) // some logs are better than none
	dir, err = ownfile.MkdirNumbered(wanted, ownfile.Private)
	if err != nil {
		return "", err
	}
	err = fs.WalkDir(os.DirFS(raw), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return copyRedacted(r.plan.Redactor, filepath.Join(raw, name), filepath.Join(dir, name))
	})
	return dir, errors.Join(collectErr, err)
}

func copyRedacted(redactor *redact.Redactor, from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := ownfile.Create(to, ownfile.Private)
	if err != nil {
		return err
	}
	redacted := redactor.Writer(out)
	_, err = io.Copy(redacted, in)
	return errors.Join(err, redacted.Flush(), out.Close())
}
