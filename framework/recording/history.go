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
	// Children adds the milestones of all that an object owns, at any depth, and the requests for those.
	Children bool
	// Discreet leaves out the values of environment variables, commands and annotations, for a page that others may see.
	Discreet bool
}

// Histories returns the life of each object that matches, among its Events, the requests that processes made for it,
// and the steps and faults of the run's report.
// With ErrCut, the histories go as far as the recording does.
func Histories(ctx context.Context, recording io.Reader, report *reports.Report, inquiry Inquiry) ([]reports.History, error) {
	t := &tracer{
		Inquiry: inquiry, lives: map[reports.Object]*life{}, owners: map[types.UID]*life{}, seen: map[reports.Object]*version{},
		kinds: map[string]string{}, written: map[reports.Object]*life{},
	}
	err := changes(ctx, recording, t.take, t.takeRequest)
	if err != nil && !errors.Is(err, ErrCut) {
		return nil, err
	}
	for _, r := range t.requests {
		t.placeRequest(r)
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

	// requests are those that are not yet placed. kinds has the kind of each resource.
	requests []*request
	kinds    map[string]string
	// written maps the objects that a process has written to the life that they belong to, even if nothing watched them.
	written map[reports.Object]*life
}

type life struct {
	reports.History
	changed bool
}

// version is the latest of an object. Its number spots repeats, as each of several overlapping watches records every change.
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
	return asked.Name == object.Name && isKind(asked.Kind, object.Kind) &&
		cmp.Or(asked.Namespace, object.Namespace) == object.Namespace && cmp.Or(asked.Cluster, object.Cluster) == object.Cluster
}

// isKind reports whether a word is the kind in any case, or its plural.
func isKind(word, kind string) bool {
	kind = strings.ToLower(kind)
	return slices.Contains([]string{kind, kind + "s", kind + "es", strings.TrimSuffix(kind, "y") + "ies"}, strings.ToLower(word))
}

// take adds a recorded change to the life that it belongs to, if any.
func (t *tracer) take(c change) error {
	last := t.seen[c.Object]
	of, err := t.lifeFor(c, last)
	if err != nil {
		return err
	}
	number, _ := strconv.ParseUint(c.resourceVersion, 10, 64) // 0 where versions cannot be compared
	isRepeat := last != nil && number != 0 && number <= last.number
	isOfNoInterest := of == nil && c.Kind != "Event"
	if isRepeat || isOfNoInterest {
		return nil
	}
	next := &version{number: number, of: of}
	if c.deleted {
		t.takeDeletion(c, last, next)
		return nil
	}
	object, err := c.object()
	if err != nil {
		return err
	}
	if c.Kind == "Event" && !t.isTraced(c) {
		t.takeEvent(c, object, next)
	} else {
		t.takeVersion(c, object, last, next)
	}
	return nil
}

// isTraced reports whether the changed object was itself asked for.
func (t *tracer) isTraced(c change) bool { return t.lifeOf(c.Object) != nil }

// lifeFor returns the changed object's own life, or that of its owner, or nil.
func (t *tracer) lifeFor(c change, last *version) (*life, error) {
	of := t.lifeOf(c.Object)
	if last != nil {
		of = last.of
	}
	mayBeChild := t.Children && !c.deleted && len(t.owners) > 0
	if of != nil || !mayBeChild {
		return of, nil
	}
	meta, err := c.metadata()
	for _, owner := range meta.OwnerReferences {
		of = cmp.Or(of, t.owners[owner.UID])
	}
	return of, err
}

func (t *tracer) takeDeletion(c change, last, next *version) {
	if last == nil || last.fields == nil {
		return
	}
	next.number = max(next.number, last.number)
	t.seen[c.Object] = next
	next.of.add(c, t.isTraced(c), "deleted, or no longer selected")
}

func (t *tracer) takeVersion(c change, object *unstructured.Unstructured, last, next *version) {
	t.seen[c.Object] = next
	t.owners[object.GetUID()] = next.of
	t.noteKind(c.Kind)
	next.fields = fieldsOf(object)
	if !t.isTraced(c) {
		next.fields = next.fields.milestones()
	}
	var text string
	switch {
	case last != nil && last.fields != nil:
		text = next.fields.since(last.fields, t.Discreet)
	case c.initial:
		text = "there already: " + next.fields.milestones().since(nil, t.Discreet)
	default:
		text = "created: " + next.fields.milestones().since(nil, t.Discreet)
	}
	if text != "" {
		next.of.add(c, t.isTraced(c), strings.TrimSuffix(text, ": "))
	}
}

func (t *tracer) takeEvent(c change, event *unstructured.Unstructured, next *version) {
	text := func(path ...string) string {
		value, _, _ := unstructured.NestedString(event.Object, path...)
		return value
	}
	involved := func(key string) string { return text("involvedObject", key) }
	about := reports.Object{Cluster: c.Cluster, Kind: involved("kind"), Namespace: involved("namespace"), Name: involved("name")}
	next.of = cmp.Or(t.lifeOf(about), t.owners[types.UID(involved("uid"))])
	if next.of == nil {
		return
	}
	t.seen[c.Object] = next
	summary := fmt.Sprintf("%s %s of %s/%s: %s", text("type"), text("reason"), about.Kind, about.Name, text("message"))
	next.of.Entries = append(next.of.Entries, reports.HistoryEntry{At: c.at, What: "event", Text: summary})
}

// add appends a change of the object itself, or else of a child.
func (l *life) add(c change, isOwn bool, text string) {
	entry := reports.HistoryEntry{At: c.at, What: "change", Text: text}
	if c.partial {
		entry.Text += " (found by a list: changes before it went unseen)"
	}
	if isOwn {
		l.changed = true
	} else {
		entry.What, entry.Text = "child", c.Kind+"/"+c.Name+" "+entry.Text
	}
	l.Entries = append(l.Entries, entry)
}

// addRun adds the step in which the life began, and the steps and faults from there to its last entry.
func (l *life) addRun(report *reports.Report) {
	l.sort()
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
			text := fault.Type + " " + strings.Join(fault.Targets, ", ")
			if fault.Request != "" {
				text += " at " + fault.Request
			}
			text += " for " + reports.Seconds.Format(fault.Seconds)
			run = append(run, reports.HistoryEntry{At: fault.Started, What: "fault", Text: text})
		}
	}
	l.Entries = append(run, l.Entries...)
	l.sort()
}

func (l *life) sort() {
	slices.SortStableFunc(l.Entries, func(a, b reports.HistoryEntry) int { return a.At.Compare(b.At) })
}
