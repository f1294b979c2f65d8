package workloads

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

const maxWorkloadsNamed = 3

// heldUp lists the workloads that are not as they should be, the failed ones first.
func (p *progress) heldUp() []*workload {
	list := slices.DeleteFunc(p.inOrder(), func(w *workload) bool { return w.counts.incomplete+w.counts.overdue == 0 })
	slices.SortStableFunc(list, func(a, b *workload) int {
		x, y := a.owner.object, b.owner.object
		return cmp.Or(b.counts.failed-a.counts.failed, strings.Compare(x.Namespace, y.Namespace), strings.Compare(x.Name, y.Name))
	})
	return list
}

func (p *progress) suspects() (objects []fold.Ref) {
	for _, w := range p.heldUp() {
		objects = append(objects, p.ref(w))
	}
	return objects
}

// problems says, a line at a time, what holds the workloads up.
func (p *progress) problems() []string {
	var lines []string
	var pods []*podview.Object
	heldUp := p.heldUp()
	for i, w := range heldUp {
		if i < maxWorkloadsNamed {
			name := fold.Name(w.owner.object.Namespace, w.owner.object.Name)
			lines = append(lines, p.info.name+" "+name+": "+strings.Join(w.obstacles(&p.options), ", "))
		}
		pods = append(pods, w.blockingPods()...)
	}
	if others := len(heldUp) - maxWorkloadsNamed; others > 0 {
		lines = append(lines, fmt.Sprintf("other workloads held up: %d", others))
	}
	return append(lines, podview.Explain(pods)...)
}

// blockingPods lists the pods that are not ready. A pod that has succeeded blocks only a workload that is gone.
func (w *workload) blockingPods() (pods []*podview.Object) {
	w.owner.walk(func(o *owner) {
		for _, pod := range o.unready {
			if pod.Value.Phase != podview.Succeeded || w.gone() {
				pods = append(pods, pod)
			}
		}
	})
	return pods
}

// phrases collects the parts of a message.
type phrases []string

func (p *phrases) addIf(holds bool, format string, args ...any) {
	if holds {
		*p = append(*p, fmt.Sprintf(format, args...))
	}
}

// obstacles says why a workload is held up.
func (w *workload) obstacles(rules *Options) []string {
	c := w.counts
	var parts phrases
	parts.addIf(w.overdue, "took over %v", rules.OperationTimeout)
	switch {
	case c.incomplete == 0:
		return parts
	case w.gone():
		return append(parts, fmt.Sprintf("deleted or no longer selected, pods left: %d", c.pods.Total()))
	case c.unknown > 0:
		return append(parts, cmp.Or(w.scale.problem, "its scale is still being read"))
	}
	parts = slices.Concat(parts, w.podObstacles(), w.controllerObstacles())
	parts.addIf(len(parts) == 1 && c.ready == c.expected, "but its status does not say that it is complete")
	return parts
}

func (w *workload) podObstacles() phrases {
	c, o := w.counts, w.owner
	parts := phrases{fmt.Sprintf("%d of %d ready", c.ready, c.expected)}
	outdated := c.pods.Ready - c.ready
	if o.daemons != nil {
		outdated = o.daemons.served - c.ready
	}
	parts.addIf(outdated > 0, "%d more of an old revision", outdated)
	parts.addIf(c.pods.Active > c.expected, "%d pods in all", c.pods.Active)
	parts.addIf(c.pods.Active < c.expected, "%d not created", c.expected-c.pods.Active)
	if o.stateful != nil {
		parts.addIf(o.stateful.outOfRange > 0, "%d outside its ordinals", o.stateful.outOfRange)
	}
	parts.addIf(c.pods.Terminating > 0, "%d terminating", c.pods.Terminating)
	return parts
}

func (w *workload) controllerObstacles() (parts phrases) {
	c := w.counts
	parts.addIf(c.unobserved > c.undatable, "the controller has not seen the latest generation")
	parts.addIf(c.failed > 0, "%s", w.owner.failure())
	hint, newlyReady := "", 0
	w.owner.walk(func(o *owner) {
		newlyReady += len(o.newlyReady)
		if o.live() {
			hint = cmp.Or(hint, o.object.Value.hint)
		}
	})
	parts.addIf(newlyReady > 0, "%d ready for less than minReadySeconds", newlyReady)
	parts.addIf(hint != "", "%s", hint)
	return parts
}
