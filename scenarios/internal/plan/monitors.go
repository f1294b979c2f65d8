package plan

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters/prometheus"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// readMonitors reads a folder of templated monitors, as ClusterLoader2 does.
func (l *loader) readMonitors(dir string) {
	if dir == "" {
		return
	}
	entries, err := os.ReadDir(dir)
	if l.Fail(Position{File: dir}, errors.Unwrap(err)) {
		return
	}
	for _, entry := range entries {
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		if !entry.IsDir() && (extension == ".yaml" || extension == ".yml") {
			l.readMonitorFile(filepath.Join(dir, entry.Name()))
		}
	}
	if len(l.scenario.Monitors) == 0 {
		l.Warn(fmt.Errorf("%s has no monitor in a .yaml file", dir))
	}
}

func (l *loader) readMonitorFile(file string) {
	documents, err := l.Documents(file)
	l.Fail(Position{File: file}, err)
	for _, document := range slices.DeleteFunc(documents, (*userfile.Node).IsNull) {
		monitor, err := prometheus.ParseMonitor(document.JSON())
		switch {
		case errors.Is(err, prometheus.ErrNoMonitor):
			l.Warnf(document.At, "this object is not applied, as %v", err)
		case err != nil:
			l.Fail(document.At, err)
		default:
			l.scenario.Monitors = append(l.scenario.Monitors, monitor)
		}
	}
}
