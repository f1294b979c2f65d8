package steps

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// podCount follows the pods that the phases checked so far leave in one cluster.
// A cluster may be refused for its peak, so the count leaves out every pod that is in doubt.
type podCount struct {
	byCopies  map[entryCopies]int
	now, peak int
}

// entryCopies stands for the copies of a bundle entry in one namespace.
type entryCopies struct{ namespace, basename, path string }

// podCounts holds a podCount for each cluster, by name.
type podCounts map[string]*podCount

// PeakPods returns the most pods that the checked phases ask of a cluster at one time.
func PeakPods(state *State, cluster string) int { return podCountOf(state, cluster).peak }

func podCountOf(holder stateHolder, cluster string) *podCount {
	counts := stateOf[podCounts](holder)
	if *counts == nil {
		*counts = podCounts{}
	}
	if (*counts)[cluster] == nil {
		(*counts)[cluster] = &podCount{byCopies: map[entryCopies]int{}}
	}
	return (*counts)[cluster]
}

// set notes how many pods an entry's copies have after its phase, in each of the phase's namespaces.
func (p *podCount) set(phase *PlannedPhase, basename, path string, podsPerCopy int) {
	pods := phase.Replicas * podsPerCopy
	if pods == 0 && p.now == 0 {
		return
	}
	for _, namespace := range phase.Namespaces() {
		key := entryCopies{namespace, basename, path}
		p.now += pods - p.byCopies[key]
		p.byCopies[key] = pods
	}
}

// endStep takes the count when all phases of a step have ended. Before that, one may add what another removes.
func (p *podCount) endStep() { p.peak = max(p.peak, p.now) }

// forget is for a step that may remove any number of pods.
func (p *podCount) forget() {
	clear(p.byCopies)
	p.now = 0
}

// lastingPods counts the pods that some objects keep running. Those of Jobs and DaemonSets depend on time and on the nodes.
func lastingPods(manifests []*source.Object) (pods int) {
	for _, manifest := range manifests {
		replicas := ptr.To[int32](0)
		switch object := manifest.New().(type) {
		case *corev1.Pod:
			pods++
		case *corev1.ReplicationController:
			replicas = object.Spec.Replicas
		case *appsv1.Deployment:
			replicas = object.Spec.Replicas
		case *appsv1.ReplicaSet:
			replicas = object.Spec.Replicas
		}
		pods += int(ptr.Deref(replicas, 1))
	}
	return pods
}
