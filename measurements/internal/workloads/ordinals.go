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

// members compares a StatefulSet's ready pods with its ordinals, pod by pod: totals alone would
// let one below the partition, or out of the range, stand in for one that is still to come.
type members struct {
	ready  map[types.UID]*podview.Object
	wanted ordinals
	// current counts those of the revision that they should be, and strays those out of the range.
	current, strays int
}

func (m *members) countPod(pod *podview.Object, sign int) {
	if m.ready[pod.UID] = pod; sign < 0 {
		delete(m.ready, pod.UID)
	}
	m.count(pod, sign)
}

func (m *members) count(pod *podview.Object, sign int) {
	w := &m.wanted
	ordinal, _ := strconv.Atoi(pod.Name[strings.LastIndexByte(pod.Name, '-')+1:])
	m.strays += sign * one(ordinal < w.first || ordinal >= w.end)
	m.current += sign * one(pod.Value.Revision == w.revision || w.first <= ordinal && ordinal < w.partition)
}

func (m *members) want(wanted ordinals) {
	if wanted == m.wanted {
		return
	}
	m.wanted, m.current, m.strays = wanted, 0, 0
	for _, pod := range m.ready {
		m.count(pod, 1)
	}
}

// statefulPods returns the owner's members, judged by its latest spec if that has been seen.
func (o *owner) statefulPods() *members {
	if o.members == nil {
		o.members = &members{ready: map[types.UID]*podview.Object{}}
	}
	if o.object != nil {
		o.members.want(o.object.Value.ordinals)
	}
	return o.members
}
