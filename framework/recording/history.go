package recording

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/reports"
)

// Inquiry asks for the lives of objects.
type Inquiry struct {
	// Objects may have a Kind in any case or in its plural. An empty Cluster or Namespace matches any.
	Objects []reports.Object
	// Children adds the milestones of all that an object owns, at any depth.
	Children bool
	// Discreet leaves out the values of environment variables, commands and annotations, for a page that others may see.
	Discreet bool
}

// Histories returns the life of each object that matches, among its Events and the steps and faults of the run's report.
// With ErrCut, the histories go as far as the recording does.
func Histories(ctx context.Context, recording io.Reader, report *reports.Report, inquiry Inquiry) ([]reports.History, error) {
	t := &tracer{Inquiry: inquiry, lives: map[reports.Object]*life{}, owners: map[types.UID]*life{}, seen: map[reports.Object]*version{}}
	err := changes(ctx, recording, t.take)
	if err != nil && !errors.Is(err, ErrCut) {
		return nil, err
	}
	var all []reports.History
	for _, l := range t.inOrder {
		if len(l.Entries) > 0 && l.changed {
			l.addRun(report)
			all = append(all, l.History)
		}
	}
	return all, err
}

type tracer struct {
	Inquiry
	lives   map[reports.Object]*life
	inOrder []*life
	// owners maps the UID of each traced object, and of all that it owns, to its life.
	owners map[types.UID]*life
	seen   map[reports.Object]*version
}

type life struct {
	reports.History
	changed bool
}

// version is the last that was told of an object. Watches that overlap each tell of every change.
type version struct {
	number uint64
	fields fields
	// of is the life that a child or an Event belongs to.
	of *life
}

func (t *tracer) lifeOf(object reports.Object) *life {
	if t.lives[object] == nil && slices.ContainsFunc(t.Objects, func(asked reports.Object) bool { return matches(asked, object) }) {
		t.lives[object] = &life{History: reports.History{Object: object}}
		t.inOrder = append(t.inOrder, t.lives[object])
	}
	return t.lives[object]
}

func matches(asked, object reports.Object) bool {
	if asked.Name != object.Name {
		return false
	}
	kind, given := strings.ToLower(object.Kind), strings.ToLower(asked.Kind)
	return slices.Contains([]string{kind, kind + "s", kind + "es", strings.TrimSuffix(kind, "y") + "ies"}, given) &&
		cmp.Or(asked.Namespace, object.Namespace) == object.Namespace && cmp.Or(asked.Cluster, object.Cluster) == object.Cluster
}

func (t *tracer) take(c change) error {
	own, last := t.lifeOf(c.Object), t.seen[c.Object]
	of := own
	if last != nil {
		of = last.of
	}
	if of == nil && t.Children && !c.deleted && len(t.owners) > 0 {
		meta, err := c.metadata()
		if err != nil {
			return err
		}
		for _, owner := range meta.OwnerReferences {
			of = cmp.Or(of, t.owners[owner.UID])
		}
	}
	number, _ := strconv.ParseUint(c.resourceVersion, 10, 64) // 0 where versions cannot be compared
	if of == nil && c.Kind != "Event" || last != nil && number != 0 && number <= last.number {
		return nil
	}
	next := &version{number: number, of: of}
	if c.deleted {
		if last != nil && last.fields != nil {
			next.number = max(number, last.number)
			t.seen[c.Object] = next
			of.add(c, own != nil, "deleted, or no longer selected")
		}
		return nil
	}
	object, err := c.object()
	if err != nil {
		return err
	}
	if own == nil && c.Kind == "Event" {
		t.takeEvent(c, object, next)
		return nil
	}
	t.seen[c.Object], t.owners[object.GetUID()], next.fields = next, of, fieldsOf(object)
	if own == nil {
		next.fields = next.fields.milestones()
	}
	switch {
	case last == nil || last.fields == nil:
		appeared := map[bool]string{true: "there already", false: "created"}[c.initial]
		of.add(c, own != nil, strings.TrimSuffix(appeared+": "+next.fields.milestones().since(nil, t.Discreet), ": "))
	case next.fields.since(last.fields, t.Discreet) != "":
		of.add(c, own != nil, next.fields.since(last.fields, t.Discreet))
	}
	return nil
}

func (t *tracer) takeEvent(c change, event *unstructured.Unstructured, next *version) {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(event.Object, path...)
		return value
	}
	about := reports.Object{Cluster: c.Cluster, Kind: text("involvedObject", "kind"), Namespace: text("involvedObject", "namespace"), Name: text("involvedObject", "name")}
	if next.of = cmp.Or(t.lifeOf(about), t.owners[types.UID(text("involvedObject", "uid"))]); next.of != nil {
		t.seen[c.Object] = next
		next.of.Entries = append(next.of.Entries, reports.HistoryEntry{
			At: c.at, What: "event", Text: fmt.Sprintf("%s %s of %s/%s: %s", text("type"), text("reason"), about.Kind, about.Name, text("message")),
		})
	}
}

func (l *life) add(c change, own bool, text string) {
	entry := reports.HistoryEntry{At: c.at, What: "change", Text: text}
	if c.net {
		entry.Text += " (found by a list: changes before it went unseen)"
	}
	if l.changed = l.changed || own; !own {
		entry.What, entry.Text = "child", c.Kind+"/"+c.Name+" "+entry.Text
	}
	l.Entries = append(l.Entries, entry)
}

// addRun adds the step in which the life began, and the steps and faults from there to its last entry.
func (l *life) addRun(report *reports.Report) {
	from, until := l.Entries[0].At, l.Entries[len(l.Entries)-1].At
	var run []reports.HistoryEntry
	for _, step := range report.Steps {
		if !step.Started.After(from) && !step.Started.IsZero() {
			run = nil
		}
		if !step.Started.IsZero() && (!step.Started.After(until) || step.Verdict != reports.Pass) {
			run = append(run, reports.HistoryEntry{At: step.Started, What: "step", Text: fmt.Sprintf("%s (%s)", step.Name, step.Verdict)})
		}
	}
	for _, fault := range report.Faults {
		if !fault.Started.After(until) && fault.Started.Sub(from).Seconds()+fault.Seconds >= 0 {
			text := fmt.Sprintf("%s %s for %s", fault.Type, strings.Join(fault.Targets, ", "), reports.Seconds.Format(fault.Seconds))
			run = append(run, reports.HistoryEntry{At: fault.Started, What: "fault", Text: text})
		}
	}
	l.Entries = append(run, l.Entries...)
	slices.SortStableFunc(l.Entries, func(a, b reports.HistoryEntry) int { return a.At.Compare(b.At) })
}
