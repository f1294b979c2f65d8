package plan

import (
	"cmp"
	"errors"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters/provision"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// resolve checks the decoded file, fills in its defaults and makes the plan.
func (l *loader) resolve() {
	s, f := l.scenario, l.file
	l.resolveClusters()
	l.resolveNamespaces()
	steps.CheckTuningSets(&l.Problems, f.TuningSets)
	f.ChaosMonkey.Check(&l.Problems, &s.Claims)
	s.Name, s.Description = f.Name, strings.TrimSpace(f.Description)
	s.Requires, s.ChaosMonkey = f.Requires, f.ChaosMonkey
	if l.Count() > 0 {
		return
	}
	l.resolveRecord()
	l.resolveExplore()

	s.Setup, f.Setup = l.resolveSteps(f.Setup)
	l.planDevices()
	s.Starts = l.resolveCalls(f.Measurements, s.Clusters[0].Name, true)
	s.Steps, f.Steps = l.resolveSteps(f.Steps)
	l.checkLoadWindows()
	l.lifecycles.beginTeardown()
	s.Teardown, f.Teardown = l.resolveSteps(f.Teardown)
	l.lifecycles.planFinalGathers()
	l.lifecycles.markFinalLimits()
	for _, cluster := range s.Clusters {
		s.PeakPods = append(s.PeakPods, steps.PeakPods(&l.state, cluster.Name))
	}

	l.lifecycles.checkPairs()
	l.checkProcesses()
	if l.Count() == 0 && len(s.Setup)+len(s.Starts)+len(s.Steps) == 0 {
		l.Failf(f.At, "the scenario has no steps and no measurements")
	}
}

func (l *loader) resolveNamespaces() {
	f := l.file
	number := f.Namespace.Number
	if (number == 0 || number == 1) && !l.observing {
		f.Namespace.Number = max(f.AutomanagedNamespaces, 1)
	} else if f.AutomanagedNamespaces > 0 && f.AutomanagedNamespaces != number {
		l.Doubtf(l.keyAt("automanagedNamespaces"), "automanagedNamespaces has no effect beside namespace.number")
	}
	f.AutomanagedNamespaces = 0
	f.Namespace.Check(l.Reader, l.keyAt("namespace"), l.scenario.Seed)
	l.scenario.Namespace = f.Namespace
}

// checkProcesses comes last, as a measurement may start before the process that it names.
func (l *loader) checkProcesses() {
	for _, call := range l.scenario.Calls() {
		err := steps.CheckProcess(&l.state, call.Cluster, call.Needs.Process, call.Needs.Port)
		l.Fail(call.At, prefixed(call.Method.Name, err))
	}
}

// keyAt is where a top-level key is.
func (l *loader) keyAt(key string) Position {
	if n := l.root.GetFold(key); n != nil {
		return n.At
	}
	return l.file.At
}

// resolveSteps checks the steps in order. kept is written without the steps that a template has left empty.
func (l *loader) resolveSteps(written []*WrittenStep) (planned []*Step, kept []*WrittenStep) {
	for _, w := range written {
		if l.Full() {
			break
		}
		all, chosen := steps.Choices(w)
		if len(chosen) == 0 {
			l.Doubtf(w.At, "the step does nothing: give it one of %s", strings.Join(all, ", "))
			continue
		}
		kept = append(kept, w)
		if len(chosen) > 1 {
			l.Failf(w.At, "the step has both %s and %s: make a step of each", chosen[0], chosen[1])
			continue
		}
		step := l.resolveStep(w)
		if step.Action != nil || len(step.Calls) > 0 { // a step's calls may all be left out
			planned = append(planned, step)
			l.lifecycles.endStep(step)
		}
	}
	return planned, kept
}

func (l *loader) resolveStep(w *WrittenStep) *Step {
	cluster := l.cluster(w.Source.Of("cluster"), w.Cluster)
	if w.Cluster == l.scenario.Clusters[0].Name {
		w.Cluster = ""
	}
	step := &Step{At: w.At, Cluster: cluster.Name}
	if kind := w.Chosen(); kind != nil {
		earlier := len(l.scenario.Claims)
		step.Name, step.Action = kind.Check(&steps.Check{
			Reader: l.Reader, State: &l.state, At: w.At, Source: w.Source, Dir: l.scenario.Dir,
			Cluster: cluster, Namespaces: l.file.Namespace, TuningSets: l.file.TuningSets, Claims: &l.scenario.Claims,
		})
		l.lifecycles.noteLoads(l.scenario.Claims[earlier:], cluster.Name)
	} else if fault := l.faultInPlaceOf(w, cluster); fault != nil {
		step.Name, step.Action = fault.String(), fault
	} else {
		step.Calls = l.resolveCalls(w.Measurements, cluster.Name, false)
		step.Name = describeCalls(step.Calls)
	}
	step.Name = cmp.Or(w.Name, step.Name)
	return step
}

// CheckProviders refuses the steps that their clusters cannot take. providerOf takes an index in Clusters.
func (s *Scenario) CheckProviders(providerOf func(cluster int) string) error {
	var problems []error
	for _, step := range s.AllSteps() {
		if checker, ok := step.Action.(steps.ProviderChecker); ok {
			provider := providerOf(s.ClusterIndex(step.Cluster))
			problems = append(problems, step.At.Wrap(checker.Supported(provider)))
		}
	}
	if failure := s.ChaosMonkey.NodeFailure; failure != nil {
		problems = append(problems, failure.At.Wrap(s.ChaosMonkey.Supported(providerOf(0))))
	}
	return errors.Join(problems...)
}

// CheckLikelyProviders is CheckProviders for the providers that can be told without reaching a cluster.
func (s *Scenario) CheckLikelyProviders() error {
	return s.CheckProviders(func(cluster int) string { return provision.Foresee(s.Clusters[cluster]) })
}
