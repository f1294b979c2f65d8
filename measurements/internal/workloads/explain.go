package workloads

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/measurements/internal/timing"
)

const (
	workloadsNamed = 3
	eventsTimeout  = 2 * time.Second
)

func (t *Tracker) name(w *workload) string {
	return t.source.name + " " + timing.Name(w.owner.object.Namespace, w.owner.object.Name)
}

// troubled lists the workloads that are not as they should be, the hopeless ones first.
func (t *Tracker) troubled() []*workload {
	var list []*workload
	for _, w := range t.workloads {
		if w.counts.incomplete+w.counts.overdue > 0 {
			list = append(list, w)
		}
	}
	slices.SortFunc(list, func(a, b *workload) int {
		x, y := a.owner.object, b.owner.object
		return cmp.Or(b.counts.failed-a.counts.failed, strings.Compare(x.Namespace, y.Namespace), strings.Compare(x.Name, y.Name))
	})
	return list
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
	add(c.pods.Terminating > 0, "%d terminating", c.pods.Terminating)
	add(c.unobserved > 0, "the controller has not seen the latest generation")
	add(c.failed > 0, "%s", o.failure())
	var hint string
	o.walk(func(o *owner) {
		if o.live() {
			hint = cmp.Or(hint, o.object.Value.hint)
		}
	})
	add(hint != "", "%s", hint)
	add(len(parts) == 1 && c.ready == c.expected, "but its status does not say that it is complete")
	return parts
}

var refusalView = framework.NewView(func(e *corev1.Event) string { return e.Message }, "message")

// shortOfPods lists the first few workloads that lack pods, of the kinds whose status does not say why.
func (t *Tracker) shortOfPods() []*object {
	var short []*object
	if k := t.source.kind; k == statefulSet || k == daemonSet || k == job {
		for _, w := range t.troubled() {
			if w.counts.pods.Active < w.counts.expected && len(short) < workloadsNamed {
				short = append(short, w.owner.object)
			}
		}
	}
	return short
}

// refusals looks in the cluster's events for why pods could not be created, such as a quota.
// It only adds to a message, so events that cannot be read are no error.
func (t *Tracker) refusals(ctx context.Context, short []*object) []string {
	if len(short) == 0 || ctx.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, eventsTimeout)
	defer cancel()
	loop := t.env.NewLoop()
	defer loop.Close()
	messages := make([]string, len(short))
	for i, o := range short {
		query := framework.Query{Namespace: o.Namespace, FieldSelector: "reason=FailedCreate,involvedObject.uid=" + string(o.UID)}
		framework.Watch(loop, refusalView, query, func(e framework.Event[string]) {
			if e.New != nil {
				messages[i] = t.source.name + " " + timing.Name(o.Namespace, o.Name) + ": FailedCreate: " + e.New.Value
			}
		})
	}
	_ = loop.Sync(ctx)
	var lines []string
	loop.Do(func() { lines = slices.DeleteFunc(slices.Clone(messages), func(m string) bool { return m == "" }) })
	return lines
}
