package conditions

import (
	"cmp"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/expr"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/status"
)

// look is how one version of an object stands.
type look struct {
	generation int64
	deleting   bool
	outcome    status.Outcome
	// dated says that the outcome is known to be of this generation.
	dated   bool
	explain func() string
	// reached has a bit for each milestone that is true.
	reached uint32
}

type tracked struct {
	look
	namespace, name string
	// since is set while the object is being timed, and failedAt is when it last failed.
	since, failedAt fold.Moment
	// ahead has a bit for each milestone that is being timed.
	ahead uint32
}

// starts accounts for each creation and new generation that gave no sample of its own.
type starts struct{ all, merged, atOnce, undated, deleted int }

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
	if m.milestones = make([]fold.Durations, len(m.cel.names)); m.cel.any() {
		m.followExpressions(sources, config.query())
	} else {
		follow(m, sources, status.View, config.query(), func(c fold.Change[status.Status]) look { return m.byConditions(&c.New.Value) })
	}
	return nil
}

func (m *latency) byConditions(s *status.Status) look {
	outcome, _ := s.Judge(m.good, m.bad)
	return look{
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

func follow[T any](m *latency, sources *fold.Sources, view framework.View[T], query framework.Query, read func(fold.Change[T]) look) {
	fold.Watch(sources, view, query, func(c fold.Change[T]) {
		object, now := c.Object(), look{deleting: true}
		if c.New != nil {
			now = read(c)
		}
		switch t := m.objects[object.UID]; {
		case t == nil && now.deleting:
		case t == nil:
			t = &tracked{namespace: object.Namespace, name: object.Name}
			m.objects[object.UID] = t
			m.counts[t.outcome]++
			if m.seen++; c.Initial {
				m.earlier++
				t.generation = now.generation
			} else {
				m.begin(t, now, c.When, 1, c.Net)
			}
			m.advance(t, now, c.When)
		case now.deleting:
			delete(m.objects, object.UID)
			m.drop(t, now, c.When)
		default:
			if now.generation != t.generation {
				m.renew(t, now, c.When, c.Net)
			}
			m.advance(t, now, c.When)
		}
		m.ready.Value = m.counts[status.Ready]
	})
}

func (m *latency) renew(t *tracked, now look, when fold.Moment, net bool) {
	generations := int(max(now.generation-t.generation, 1))
	if t.since.IsZero() && now.outcome == status.Ready && !now.dated {
		m.starts.all += generations
		m.starts.undated += generations
		return
	}
	timing := !t.since.IsZero()
	if m.begin(t, now, when, generations, net); !timing {
		t.ahead &^= now.reached // those hold from the generation before
	}
}

// begin starts the clock for that many creations or generations, which were seen as one change.
func (m *latency) begin(t *tracked, now look, when fold.Moment, changes int, net bool) {
	m.starts.all += changes
	m.starts.merged += changes - 1
	switch {
	case !t.since.IsZero():
		m.starts.merged++
	case now.outcome == status.Ready && !net:
		m.starts.atOnce++ // it was not earned by this change, unless the steps between went unseen
	default:
		t.since, t.failedAt, t.ahead = when, when, 1<<len(m.milestones)-1
	}
}

func (m *latency) advance(t *tracked, now look, when fold.Moment) {
	if now.outcome == status.Failed && t.outcome != status.Failed {
		t.failedAt = when
	}
	m.counts[t.outcome]--
	m.counts[now.outcome]++
	for i := range bits(t.ahead & now.reached) {
		m.milestones[i].Add(when.Since(t.since))
	}
	t.ahead &^= now.reached
	if t.look = now; now.outcome != status.Ready {
		return
	}
	if m.everReady = true; !t.since.IsZero() {
		m.durations.Add(when.Since(t.since))
		m.slowest.Offer(t.namespace, t.name, when.Since(t.since))
		m.abandonMilestones(t, when)
		t.since = fold.Moment{}
	}
}

func (m *latency) abandonMilestones(t *tracked, when fold.Moment) {
	for i := range bits(t.ahead) {
		m.milestones[i].AddAbandoned(when.Since(t.since))
	}
	t.ahead = 0
}

// bits yields the places of the bits that are set.
func bits(word uint32) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; word>>i != 0; i++ {
			if word>>i&1 == 1 && !yield(i) {
				return
			}
		}
	}
}

// drop forgets a deleted object. The time that it waited is a lower bound on its sample.
func (m *latency) drop(t *tracked, last look, when fold.Moment) {
	if last.outcome == status.Failed {
		m.advance(t, last, when)
	}
	if t.outcome == status.Failed {
		m.deletedFailure = cmp.Or(m.deletedFailure, t.String()+", and was deleted")
		when = t.failedAt
	} else {
		m.counts[t.outcome]--
	}
	if !t.since.IsZero() {
		m.durations.AddAbandoned(when.Since(t.since))
		m.abandonMilestones(t, when)
		if m.starts.deleted++; t.outcome != status.Failed {
			m.abandoned++
		}
	}
}

func (t *tracked) String() string { return fold.Name(t.namespace, t.name) + ": " + t.explain() }

func (m *latency) evidence(config Config) bool {
	return m.seen > 0 || config.Name == "" && ptr.Deref(config.Count, 1) == 0
}

func (m *latency) done(config Config) bool {
	if config.Count == nil {
		return m.evidence(config) && m.counts[status.Unfinished]+m.counts[status.Unclear] == 0
	}
	return m.evidence(config) && m.counts[status.Ready]+m.counts[status.Failed] >= *config.Count
}

func (m *latency) Wait(config Config) fold.Wait {
	return fold.Wait{Timeout: cmp.Or(config.Timeout, defaultTimeout), Done: func() bool {
		// After an error in an expression there can be no pass, so only the objects that it works on are waited for.
		return m.done(config) || m.errors.Count > 0 && m.counts[status.Unfinished] == 0 && m.seen >= ptr.Deref(config.Count, 0)
	}}
}
