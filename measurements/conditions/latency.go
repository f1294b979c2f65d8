package conditions

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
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

// starts counts creations and new generations, and why some of them gave no sample.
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
	durations                fold.Durations
	milestones               []fold.Durations
	slowest                  fold.Slowest
	ready                    *fold.Gauge
}

func (m *latency) Attach(sources *fold.Sources, config Config) error {
	*m = latency{objects: map[types.UID]*tracked{}, ready: sources.NewGauge()}
	m.good, m.bad, _ = config.conditions()
	m.cel = config.compile()
	m.milestones = make([]fold.Durations, len(m.cel.names))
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
		t := m.objects[object.UID]
		switch {
		case t == nil && now.deleting:
		case t == nil:
			t = m.add(object.UID, object.Namespace, object.Name)
			if c.Initial {
				m.earlier++
			} else {
				m.begin(t, now, c.When, 1, c.Net)
			}
			m.advance(t, now, c.When)
		case now.deleting:
			delete(m.objects, object.UID)
			m.drop(t, now, c.When)
		default:
			if now.generation != t.generation {
				m.onNewGeneration(t, now, c.When, c.Net)
			}
			m.advance(t, now, c.When)
		}
		m.ready.Value = m.counts[status.Ready]
	})
}

func (m *latency) add(uid types.UID, namespace, name string) *tracked {
	t := &tracked{namespace: namespace, name: name}
	m.objects[uid] = t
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
	for i := range (t.pendingMilestones & now.reached).indexes() {
		m.milestones[i].Add(when.Since(t.since))
	}
	t.pendingMilestones &^= now.reached
	t.objectState = now
	if now.outcome != status.Ready {
		return
	}
	m.everReady = true
	if t.isTimed() {
		took := when.Since(t.since)
		m.durations.Add(took)
		m.slowest.Offer(t.namespace, t.name, took)
		m.abandonMilestones(t, when)
		t.since = fold.Moment{}
	}
}

func (m *latency) abandonMilestones(t *tracked, when fold.Moment) {
	for i := range t.pendingMilestones.indexes() {
		m.milestones[i].AddAbandoned(when.Since(t.since))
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
		m.durations.AddAbandoned(when.Since(t.since))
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
