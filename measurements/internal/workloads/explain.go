package workloads

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

const workloadsNamed = 3

func (t *Tracker) ref(w *workload) fold.Ref {
	return fold.Ref{APIVersion: t.source.apiVersion, Kind: t.source.name, Namespace: w.owner.object.Namespace, Name: w.owner.object.Name}
}

func (t *Tracker) name(w *workload) string {
	return t.source.name + " " + fold.Name(w.owner.object.Namespace, w.owner.object.Name)
}

// troubled lists the workloads that are not as they should be, the hopeless ones first.
func (t *Tracker) troubled() []*workload {
	list := slices.DeleteFunc(t.inOrder(), func(w *workload) bool { return w.counts.incomplete+w.counts.overdue == 0 })
	slices.SortStableFunc(list, func(a, b *workload) int {
		x, y := a.owner.object, b.owner.object
		return cmp.Or(b.counts.failed-a.counts.failed, strings.Compare(x.Namespace, y.Namespace), strings.Compare(x.Name, y.Name))
	})
	return list
}

// Suspects names the workloads that are not as they should be.
func (t *Tracker) Suspects() (objects []fold.Ref) {
	for _, w := range t.troubled() {
		objects = append(objects, t.ref(w))
	}
	return objects
}

// problems says, a line at a time, what holds the workloads up.
func (t *Tracker) problems() []string {
	var lines []string
	var pods []*podview.Object
	troubled := t.troubled()
	for i, w := range troubled {
		if i < workloadsNamed {
			lines = append(lines, t.name(w)+": "+strings.Join(t.obstacles(w), ", "))
		}
		w.owner.walk(func(o *owner) {
			for pod := range maps.Values(o.unready) {
				if pod.Value.Phase != podview.Succeeded || w.gone() {
					pods = append(pods, pod)
				}
			}
		})
	}
	if more := len(troubled) - workloadsNamed; more > 0 {
		lines = append(lines, fmt.Sprintf("other workloads held up: %d", more))
	}
	return append(lines, podview.Explain(pods)...)
}

func (t *Tracker) obstacles(w *workload) []string {
	c, o := w.counts, w.owner
	var parts []string
	add := func(holds bool, format string, args ...any) {
		if holds {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(w.overdue, "took over %v", t.options.OperationTimeout)
	switch {
	case c.incomplete == 0:
		return parts
	case w.gone():
		return append(parts, fmt.Sprintf("deleted or no longer selected, pods left: %d", c.pods.Total()))
	case c.unknown > 0:
		return append(parts, cmp.Or(w.scale.problem, "its scale is still being read"))
	}
	add(true, "%d of %d ready", c.ready, c.expected)
	old := c.pods.Ready - c.ready
	if o.daemons != nil {
		old = o.daemons.served - c.ready
	}
	add(old > 0, "%d more of an old revision", old)
	add(c.pods.Active > c.expected, "%d pods in all", c.pods.Active)
	add(c.pods.Active < c.expected, "%d not created", c.expected-c.pods.Active)
	if o.members != nil {
		add(o.members.strays > 0, "%d outside its ordinals", o.members.strays)
	}
	add(c.pods.Terminating > 0, "%d terminating", c.pods.Terminating)
	add(c.unobserved > c.odd, "the controller has not seen the latest generation")
	add(c.failed+c.failing > 0, "%s", o.failure())
	hint, young := "", 0
	o.walk(func(o *owner) {
		young += len(o.young)
		if o.live() {
			hint = cmp.Or(hint, o.object.Value.hint)
		}
	})
	add(young > 0, "%d ready for less than minReadySeconds", young)
	add(hint != "", "%s", hint)
	add(len(parts) == 1 && c.ready == c.expected, "but its status does not say that it is complete")
	return parts
}
