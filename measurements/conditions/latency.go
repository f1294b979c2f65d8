package conditions

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/expr"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/status"
)

// objectState is how one version of an object stands.
type objectState struct {
	generation int64
	deleting   bool
	outcome    status.Outcome
	// dated says that the status names the generation that it is of.
	dated   bool
	explain func() string
	// reached has the milestones that are true.
	reached milestoneSet
	// from and group are what the params from and groupBy give. groupErr counts only once a time needs its group.
	from     bool
	group    string
	groupErr error
}

// tracked is a selected object that exists.
type tracked struct {
	objectState
	namespace, name string
	// since is set while the object is being timed, and failedAt is when it last failed.
	since, failedAt fold.Moment
	// pendingMilestones has the milestones that are being timed.
	pendingMilestones milestoneSet
}

func (t *tracked) isTimed() bool { return !t.since.IsZero() }

// starts counts the starts of clocks, and why some of them gave no sample.
type starts struct {
	all     int
	merged  int // came while an earlier one was being timed
	atOnce  int // were as wanted at once
	undated int // left a status that was as wanted, and named no generation
	deleted int
}

type latency struct {
	good, bad []status.Condition
	cel       expressions
	errors    expr.Errors
	objects   map[types.UID]*tracked
	// counts are by outcome. A failure still counts after its object is deleted.
	counts                   [status.Unclear + 1]int
	seen, earlier, abandoned int
	starts                   starts
	everReady                bool
	deletedFailure           string
	durations                times
	milestones               []times
	groups                   groups
	// resting has the objects of which both from and the condition have been true since before the start.
	resting sets.Set[types.UID]
	// mayHaveStarted names an object whose clock may have started in a gap, and may have run on after it.
	mayHaveStarted string
	slowest        fold.Slowest
	ready          *fold.Gauge
}

func (m *latency) Attach(sources *fold.Sources, config Config) error {
	*m = latency{objects: map[types.UID]*tracked{}, resting: sets.New[types.UID](), ready: sources.NewGauge()}
	m.good, m.bad, _ = config.conditions()
	m.cel = config.compile()
	m.milestones = make([]times, len(m.cel.names))
	m.groups = groups{by: m.cel.groupBy, named: sets.New[string]()}
	if m.cel.any() {
		m.followExpressions(sources, config.query())
	} else {
		follow(m, sources, status.View, config.query(), func(c fold.Change[status.Status]) objectState {
			return m.byConditions(&c.New.Value)
		})
	}
	return nil
}

func (m *latency) byConditions(s *status.Status) objectState {
	outcome, _ := s.Judge(m.good, m.bad)
	return objectState{
		generation: s.Generation, deleting: s.Deleting, outcome: outcome, dated: len(m.good) > 0 && s.Dated(m.good[0]),
		explain: func() string { return s.Explain(m.good, m.bad) },
	}
}

// Adjust lets a gather spell a condition differently, such as Ready for Ready=True.
func (*latency) Adjust(start, next Config) (Config, error) {
	startGood, startBad, _ := start.conditions() // both configs were validated
	nextGood, nextBad, _ := next.conditions()
	if params.FixedChanged(start, next) || !slices.Equal(startGood, nextGood) || !slices.Equal(startBad, nextBad) {
		return next, params.ErrFixed
	}
	return next, nil
}

// follow watches the objects. read says how the new version in a change stands.
func follow[T any](
	m *latency, sources *fold.Sources, view framework.View[T], query framework.Query, read func(fold.Change[T]) objectState,
) {
	fold.Watch(sources, view, query, func(c fold.Change[T]) {
		now := objectState{deleting: true}
		if c.New != nil {
			now = read(c)
		}
		object := c.Object()
		v := version{now, object.UID, object.Namespace, object.Name, c.When, c.Initial, c.Net}
		switch t := m.objects[v.uid]; {
		case now.deleting:
			m.resting.Delete(v.uid)
			if t != nil {
				delete(m.objects, v.uid)
				m.drop(t, now, c.When)
			}
		case m.cel.from != nil:
			m.timeFromExpression(t, v)
		default:
			m.timeFromGeneration(t, v)
		}
		m.ready.Value = m.counts[status.Ready]
	})
}

// version is one version of an object that exists, and how the version came to be seen.
type version struct {
	objectState
	uid             types.UID
	namespace, name string
	when            fold.Moment
	// initial marks an object that was there before the start. afterGap says that the states before this one went unseen.
	initial, afterGap bool
}

// timeFromGeneration starts the clock at a creation or a new generation. t is nil for a new object.
func (m *latency) timeFromGeneration(t *tracked, v version) {
	switch {
	case t == nil && v.initial:
		t = m.add(v)
		m.earlier++
	case t == nil:
		t = m.add(v)
		m.begin(t, v.objectState, v.when, 1, v.afterGap)
	case v.generation != t.generation:
		m.onNewGeneration(t, v.objectState, v.when, v.afterGap)
	}
	m.advance(t, v.objectState, v.when)
}

// timeFromExpression starts the clock when from turns true. An object is left out until then, unless it fails, and t is nil.
func (m *latency) timeFromExpression(t *tracked, v version) {
	turnedTrue := m.noteFrom(t, v)
	isTimed := turnedTrue || t != nil && t.isTimed()
	if v.afterGap && !isTimed && v.outcome != status.Ready {
		m.mayHaveStarted = cmp.Or(m.mayHaveStarted, fold.Name(v.namespace, v.name))
	}
	if t == nil && !turnedTrue && v.outcome != status.Failed {
		return
	}
	if t == nil {
		t = m.add(v)
	}
	switch {
	case turnedTrue && v.initial:
		m.earlier++
	case turnedTrue:
		m.begin(t, v.objectState, v.when, 1, v.afterGap)
	case t.outcome == status.Ready && v.outcome == status.Unfinished:
		v.outcome = status.Ready // it has arrived, and may move on
	}
	m.advance(t, v.objectState, v.when)
}

// noteFrom reports whether from has turned true in this version.
func (m *latency) noteFrom(t *tracked, v version) (turnedTrue bool) {
	if !v.from {
		m.resting.Delete(v.uid)
		return false
	}
	if v.initial && v.outcome == status.Ready {
		m.resting.Insert(v.uid)
	}
	wasTrue := m.resting.Has(v.uid) || t != nil && t.from
	return !wasTrue
}

func (m *latency) add(v version) *tracked {
	t := &tracked{namespace: v.namespace, name: v.name}
	m.objects[v.uid] = t
	m.counts[t.outcome]++
	m.seen++
	return t
}

// onNewGeneration starts the clock again. afterGap says that the states in between went unseen.
func (m *latency) onNewGeneration(t *tracked, now objectState, when fold.Moment, afterGap bool) {
	generations := int(max(now.generation-t.generation, 1))
	wasTimed := t.isTimed()
	if !wasTimed && now.outcome == status.Ready && !now.dated {
		m.starts.all += generations
		m.starts.undated += generations
		return
	}
	m.begin(t, now, when, generations, afterGap)
	if !wasTimed {
		t.pendingMilestones &^= now.reached // those milestones still hold from the generation before
	}
}

// begin starts the clock for that many creations or generations, which were seen as one change.
func (m *latency) begin(t *tracked, now objectState, when fold.Moment, changes int, afterGap bool) {
	m.starts.all += changes
	m.starts.merged += changes - 1
	switch {
	case t.isTimed():
		m.starts.merged++
	case now.outcome == status.Ready && !afterGap:
		m.starts.atOnce++ // after a gap, the object may have been unready in between, so it is timed
	default:
		t.since = when
		t.failedAt = when
		t.pendingMilestones = firstMilestones(len(m.milestones))
	}
}

// advance takes an object's new version, and records the times that the version ends.
func (m *latency) advance(t *tracked, now objectState, when fold.Moment) {
	if now.outcome == status.Failed && t.outcome != status.Failed {
		t.failedAt = when
	}
	m.counts[t.outcome]--
	m.counts[now.outcome]++
	t.objectState = now
	for i := range (t.pendingMilestones & now.reached).indexes() {
		m.milestones[i].add(m.groups.of(t, &m.errors), when.Since(t.since))
	}
	t.pendingMilestones &^= now.reached
	if now.outcome != status.Ready {
		return
	}
	m.everReady = true
	if t.isTimed() {
		took := when.Since(t.since)
		m.durations.add(m.groups.of(t, &m.errors), took)
		m.slowest.Offer(t.namespace, t.name, took)
		m.abandonMilestones(t, when)
		t.since = fold.Moment{}
	}
}

func (m *latency) abandonMilestones(t *tracked, when fold.Moment) {
	for i := range t.pendingMilestones.indexes() {
		m.milestones[i].addAbandoned(m.groups.of(t, &m.errors), when.Since(t.since))
	}
	t.pendingMilestones = 0
}

// drop forgets a deleted object. The time that it waited is a lower bound on its sample.
func (m *latency) drop(t *tracked, last objectState, when fold.Moment) {
	if last.outcome == status.Failed {
		m.advance(t, last, when)
	}
	if t.outcome == status.Failed {
		m.deletedFailure = cmp.Or(m.deletedFailure, t.String()+", and was deleted")
		when = t.failedAt
	} else {
		m.counts[t.outcome]--
	}
	if t.isTimed() {
		m.durations.addAbandoned(m.groups.of(t, &m.errors), when.Since(t.since))
		m.abandonMilestones(t, when)
		m.starts.deleted++
		if t.outcome != status.Failed {
			m.abandoned++
		}
	}
}

func (t *tracked) String() string { return fold.Name(t.namespace, t.name) + ": " + t.explain() }

// hasEvidence reports whether any object was seen. A count of zero needs none.
func (m *latency) hasEvidence(config Config) bool {
	return m.seen > 0 || config.Name == "" && ptr.Deref(config.Count, 1) == 0
}

func (m *latency) done(config Config) bool {
	if config.Count == nil {
		return m.hasEvidence(config) && m.counts[status.Unfinished]+m.counts[status.Unclear] == 0
	}
	return m.hasEvidence(config) && m.counts[status.Ready]+m.counts[status.Failed] >= *config.Count
}

func (m *latency) Wait(config Config) fold.Wait {
	return fold.Wait{Timeout: config.timeout(), Done: func() bool {
		if m.done(config) {
			return true
		}
		// After an error in an expression there can be no pass. The wait is then only for the objects without an error.
		return m.errors.Count > 0 && m.counts[status.Unfinished] == 0 && m.seen >= ptr.Deref(config.Count, 0)
	}}
}
