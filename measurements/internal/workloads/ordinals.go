package workloads

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

// ordinals are those of a StatefulSet's pods, from first up to end. The pods below partition may be of any revision.
type ordinals struct {
	first, partition, end int
	revision              podview.Text
}

// statefulPods compares a StatefulSet's ready pods with its ordinals, pod by pod: totals alone would
// let a pod below the partition, or out of the range, stand in for one that is still to come.
type statefulPods struct {
	ready  map[types.UID]*podview.Object
	wanted ordinals
	// current counts the pods that are of the revision that they should be.
	current    int
	outOfRange int
}

func (s *statefulPods) countPod(pod *podview.Object, sign int) {
	if sign > 0 {
		s.ready[pod.UID] = pod
	} else {
		delete(s.ready, pod.UID)
	}
	s.count(pod, sign)
}

func (s *statefulPods) count(pod *podview.Object, sign int) {
	wanted := &s.wanted
	ordinal, _ := strconv.Atoi(pod.Name[strings.LastIndexByte(pod.Name, '-')+1:])
	belowPartition := wanted.first <= ordinal && ordinal < wanted.partition
	s.outOfRange += sign * oneIf(ordinal < wanted.first || ordinal >= wanted.end)
	s.current += sign * oneIf(belowPartition || pod.Value.Revision == wanted.revision)
}

func (s *statefulPods) setWanted(wanted ordinals) {
	if wanted == s.wanted {
		return
	}
	*s = statefulPods{ready: s.ready, wanted: wanted}
	for _, pod := range s.ready {
		s.count(pod, 1)
	}
}

// statefulPods returns a StatefulSet's ready pods, counted by its latest spec if that has been seen.
func (o *owner) statefulPods() *statefulPods {
	if o.stateful == nil {
		o.stateful = &statefulPods{ready: map[types.UID]*podview.Object{}}
	}
	if o.object != nil {
		o.stateful.setWanted(o.object.Value.ordinals)
	}
	return o.stateful
}
