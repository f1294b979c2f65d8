package plan

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/prometheus"
	"github.com/plimsoll/plimsoll/framework/clusters/provision"
	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// Calls lists every mention of a measurement.
func (s *Scenario) Calls() []*Call {
	calls := slices.Clone(s.Measurements)
	for _, step := range s.AllSteps() {
		calls = append(calls, step.Measurements...)
	}
	return calls
}

// Queries returns what the call asks of a Prometheus.
func (c *Call) Queries() []string {
	if config, ok := c.Config.(interface{ PrometheusQueries() []string }); ok {
		return config.PrometheusQueries()
	}
	return nil
}

// KubeStateSeries returns what the call's queries need of kube-state-metrics.
func (c *Call) KubeStateSeries() []string {
	if config, ok := c.Config.(interface{ KubeStateSeries() []string }); ok {
		return config.KubeStateSeries()
	}
	return nil
}

// skipsLimit reports whether the part of the call that is skipped for a reason has a limit of its own.
func (c *Call) skipsLimit(reason string) bool {
	config, ok := c.Config.(interface{ SkippedLimits() []string })
	return ok && slices.Contains(config.SkippedLimits(), reason)
}

// Gates reports whether the call has a limit that would be lost if it were skipped.
func (c *Call) Gates() bool {
	config, ok := c.Config.(interface{ Gates() bool })
	return c.limited || len(c.Expect) > 0 || ok && config.Gates()
}

// hasLimit looks at the params of a skipped method, which have no type. Some have a threshold by default.
func hasLimit(method string, params *userfile.Node) bool {
	if method == "ResourceClaimAllocationLatency" {
		return true
	} else if enabled, err := strconv.ParseBool(params.GetFold("enableViolations").String()); err == nil {
		return enabled
	}
	return slices.ContainsFunc(params.Children, func(param *userfile.Node) bool {
		key := strings.ToLower(param.Key)
		if on, err := strconv.ParseBool(param.Text); err == nil && strings.HasPrefix(key, "failon") {
			return on
		}
		limit, err := time.ParseDuration(param.Text)
		return strings.Contains(key, "threshold") && strings.TrimSpace(param.Text) != "" && (err != nil || limit != 0)
	})
}

// readFiles gives a config the files that its params name.
func (l *loader) readFiles(call *Call) {
	config, ok := call.Config.(interface {
		ReadFiles(read func(path string, into any) error) error
	})
	if !ok {
		return
	}
	l.Fail(call.At, config.ReadFiles(func(path string, into any) error {
		draft, err := l.Draft(l.Resolve(path), nil, false)
		if err == nil {
			err = draft.Finish()
		}
		if err != nil {
			return err
		}
		// A limit that was lost on the way would otherwise just not be checked.
		if len(draft.Root.Children) == 0 {
			l.Warn(call.At.Errorf("%s is empty, so it has no effect", path))
		}
		draft.Root.Walk(func(n *userfile.Node) {
			if n.IsNull() && n.Key != "" {
				l.Warn(n.At.Errorf("%s has no value, so it has no effect", n.Key))
			}
		})
		return l.Decode(draft.Root, into)
	}))
}

// readMonitors reads a folder of templates, as ClusterLoader2 does.
func (l *loader) readMonitors(dir string) {
	if dir == "" {
		return
	}
	entries, err := os.ReadDir(dir)
	if l.Fail(Position{File: dir}, errors.Unwrap(err)) {
		return
	}
	for _, entry := range entries {
		if file := filepath.Join(dir, entry.Name()); !entry.IsDir() && slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(file))) {
			documents, err := l.Documents(file)
			l.Fail(Position{File: file}, err)
			for _, document := range slices.DeleteFunc(documents, (*userfile.Node).IsNull) {
				if monitor, err := prometheus.ParseMonitor(document.JSON()); errors.Is(err, prometheus.ErrNoMonitor) {
					l.Warn(document.At.Errorf("this object is not applied, as %w", err))
				} else if !l.Fail(document.At, err) {
					l.scenario.Monitors = append(l.scenario.Monitors, monitor)
				}
			}
		}
	}
	if len(l.scenario.Monitors) == 0 {
		l.Warn(fmt.Errorf("%s has no monitor in a .yaml file", dir))
	}
}

// restartAsFault returns the fault that ClusterLoader2's RestartApiserver is, if that is all that the step does.
// As a fault it is undone even after a kill, which no measurement can promise.
func (l *loader) restartAsFault(w *WrittenStep, cluster clusters.Spec) steps.Action {
	if len(w.Measurements) != 1 || w.Measurements[0].Method != "RestartApiserver" || w.Measurements[0].Cluster != "" || len(w.Measurements[0].Instances) > 0 {
		return nil
	}
	m, fault := w.Measurements[0], &steps.Fault{Spec: faults.Spec{Type: faults.StopComponent, Component: clusters.APIServer}}
	if provider := provision.Foresee(cluster); provider != clusters.Local && provider != clusters.Kind {
		return nil
	}
	config := struct {
		DownSeconds  int           `json:"downSeconds"`
		ReadyTimeout time.Duration `json:"readyTimeout"`
		Action       string        `json:"action"`
	}{DownSeconds: 30}
	if l.Fail(m.At, l.Decode(m.Params, &config)); config.DownSeconds < 0 {
		l.Failf(m.At, "downSeconds cannot be negative")
	}
	// A fault with no duration would last to the end.
	fault.Duration = max(time.Duration(config.DownSeconds)*time.Second, time.Millisecond)
	return fault
}
