package plan

import (
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// planDevices adds the steps that see to the clusters' devices. They come after the file's own setup, which may install a driver.
func (l *loader) planDevices() {
	isEmpty := len(l.file.Setup)+len(l.file.Measurements)+len(l.file.Steps) == 0
	if l.observing || isEmpty {
		return // an observation has no steps, and these alone make no scenario
	}
	for i, spec := range l.scenario.Clusters {
		if drivers := spec.Drivers(); len(drivers) > 0 && spec.Provider == clusters.Existing {
			l.addPrerequisite(&Step{At: l.clusterAt(i), Name: "check devices", Cluster: spec.Name, Action: steps.ExpectDevices(drivers)})
		}
	}
	first := l.scenario.Clusters[0]
	for _, dependency := range l.file.Dependencies {
		name, action := dependency.Check(l.Reader)
		l.addPrerequisite(&Step{At: dependency.At, Name: name, Cluster: first.Name, Action: action})
	}
}

// addPrerequisite appends a step to the setup, without which the test would make no sense.
func (l *loader) addPrerequisite(step *Step) {
	step.Fatal = true
	l.scenario.Setup = append(l.scenario.Setup, step)
	l.lifecycles.endStep(step)
}

// clusterAt is where a cluster is written. The first cluster may have no entry.
func (l *loader) clusterAt(index int) Position {
	if index < len(l.file.Clusters) {
		return l.file.Clusters[index].At
	}
	return l.file.At
}
