package programs

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

const prometheus, prometheusVersion = "prometheus", "2.34.0"

// Prometheus returns the path of the one in BinDir or on PATH, and else of conda-forge's.
func Prometheus(ctx context.Context, opts clusters.Options) (string, error) {
	if path, err := inDir(opts.BinDir, prometheus); err == nil && opts.BinDir != "" {
		return path, nil
	}
	if path, err := exec.LookPath(prometheus); err == nil {
		return filepath.Abs(path)
	}
	paths, err := fromConda(prometheus, "Prometheus", prometheus, prometheusVersion, prometheus).get(ctx, opts)
	if err != nil {
		// The cause is not wrapped, as it is no cluster that is unavailable.
		return "", fmt.Errorf("no prometheus is in --bin-dir or on PATH, and none could be fetched: install 2.28 or later, "+
			"as with apt-get install prometheus or brew install prometheus (%v)", err)
	}
	return paths[prometheus], nil
}
