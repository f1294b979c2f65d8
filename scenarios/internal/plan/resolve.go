package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// resolve checks the decoded file, fills in its defaults and makes the plan.
func (l *loader) resolve() {
	s, f := l.scenario, l.file
	l.resolveClusters()
	if n := f.Namespace.Number; (n == 0 || n == 1) && !l.observing {
		f.Namespace.Number = max(f.AutomanagedNamespaces, 1)
	} else if f.AutomanagedNamespaces > 0 && f.AutomanagedNamespaces != n {
		l.Warnf(l.keyAt("automanagedNamespaces"), "automanagedNamespaces has no effect beside namespace.number")
	}
	f.AutomanagedNamespaces = 0
	f.Namespace.Check(l.Reader, l.keyAt("namespace"), s.Seed)
	steps.CheckTuningSets(&l.Problems, f.TuningSets)
	f.ChaosMonkey.Check(&l.Problems)
	s.Name, s.Description, s.Requires = f.Name, strings.TrimSpace(f.Description), f.Requires
	s.Namespace, s.ChaosMonkey = f.Namespace, f.ChaosMonkey
	for _, d := range f.Dependencies {
		if d.Method != "DRATestDriver" {
			l.Failf(d.At, "unknown dependency method %q: the only one is DRATestDriver", d.Method)
		}
		s.Skips = append(s.Skips, Skip{At: d.At, Method: d.Method, Identifier: d.Name, Reason: "the driver is not installed: apply it under setup"})
		l.Warn(d.At.Errorf("dependency %s is not installed: apply it under setup", d.Method))
	}
	if l.Count() > 0 {
		return
	}
	l.resolveRecord()
	s.Setup = l.resolveSteps(&f.Setup)
	s.Measurements = l.resolveCalls(f.Measurements, s.Clusters[0].Name, true)
	s.Steps = l.resolveSteps(&f.Steps)
	s.Teardown = l.resolveSteps(&f.Teardown)
	l.checkPairs()
	l.checkProcesses()
	if l.Count()+len(s.Setup)+len(s.Steps)+len(s.Measurements) == 0 {
		l.Failf(f.At, "the scenario has no steps and no measurements")
	}
}

// checkProcesses comes last, as a measurement may start before the process that it names.
func (l *loader) checkProcesses() {
	calls := slices.Clone(l.scenario.Measurements)
	for _, step := range l.scenario.AllSteps() {
		calls = append(calls, step.Measurements...)
	}
	for _, call := range calls {
		if config, ok := call.Config.(interface{ NeedsProcess() (name, port string) }); ok {
			name, port := config.NeedsProcess()
			l.Fail(call.At, prefixed(call.Method.Name, steps.CheckProcess(&l.memory, call.Cluster, name, port)))
		}
	}
}

// keyAt is where a top-level key is.
func (l *loader) keyAt(key string) Position {
	if n := l.root.GetFold(key); n != nil {
		return n.At
	}
	return l.file.At
}

// resolveSteps checks the steps in order, and drops from written those that a template has left empty.
func (l *loader) resolveSteps(written *[]*WrittenStep) (planned []*Step) {
	*written = slices.DeleteFunc(*written, func(w *WrittenStep) (empty bool) {
		switch all, chosen := steps.Choices(w); {
		case l.Full():
		case len(chosen) > 1:
			l.Failf(w.At, "the step has both %s and %s: make a step of each", chosen[0], chosen[1])
		case len(chosen) == 0:
			l.Doubtf(w.At, "the step does nothing: give it one of %s", strings.Join(all, ", "))
			return true
		default:
			// A step's measurements may all be left out.
			if step := l.resolveStep(w); step.Action != nil || len(step.Measurements) > 0 {
				planned = append(planned, step)
			}
		}
		return false
	})
	return planned
}

func (l *loader) resolveStep(w *WrittenStep) *Step {
	cluster := l.cluster(w.Source.Of("cluster"), w.Cluster)
	if w.Cluster == l.scenario.Clusters[0].Name {
		w.Cluster = ""
	}
	step := &Step{At: w.At, Cluster: cluster.Name}
	if kind := w.Chosen(); kind != nil {
		step.Name, step.Action = kind.Check(&steps.Check{
			Reader: l.Reader, Memory: &l.memory, At: w.At, Source: w.Source, Dir: l.scenario.Dir,
			Cluster: cluster, Namespaces: l.file.Namespace, TuningSets: l.file.TuningSets,
		})
	} else if step.Action = l.restartAsFault(w, cluster); step.Action != nil {
		step.Name = "restart the API server"
	} else {
		step.Measurements = l.resolveCalls(w.Measurements, cluster.Name, false)
		step.Name = describeCalls(step.Measurements)
	}
	step.Name = cmp.Or(w.Name, step.Name)
	return step
}
