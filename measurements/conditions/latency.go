package conditions

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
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
}

type tracked struct {
	look
	namespace, name string
	// since is set while the object is being timed, and failedAt is when it last failed.
	since, failedAt fold.Moment
}

// starts accounts for each creation and new generation that gave no sample of its own.
type starts struct{ all, merged, atOnce, undated, deleted int }

type latency struct {
	good, bad []status.Condition
	objects   map[types.UID]*tracked
	// counts are by outcome. A failure still counts after its object is deleted.
	counts                   [status.Unclear + 1]int
	seen, earlier, abandoned int
	starts                   starts
	everReady                bool
	deletedFailure           string
	durations                fold.Durations
	slowest                  fold.Slowest
	ready                    *fold.Gauge
}

func (m *latency) Attach(sources *fold.Sources, config Config) error {
	*m = latency{objects: map[types.UID]*tracked{}, ready: sources.NewGauge()}
	m.good, m.bad, _ = config.conditions()
	follow(m, sources, status.View, config.query(), func(c fold.Change[status.Status]) look { return m.byConditions(&c.New.Value) })
	return nil
}

func (m *latency) byConditions(s *status.Status) look {
	outcome, _ := s.Judge(m.good, m.bad)
	return look{
		generation: s.Generation, deleting: s.Deleting, outcome: outcome, dated: s.Dated(m.good[0]),
		explain: func() string { return s.Explain(m.good, m.bad) },
	}
}

func (*latency) Adjust(start, next Config) (Config, error) {
	return selection.Unchanged(start, next, func(c Config) string {
		good, bad, _ := c.conditions()
		return fmt.Sprintf("%#v %q %q", c.query(), good, bad)
	})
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
	m.begin(t, now, when, generations, net)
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
		t.since, t.failedAt = when, when
	}
}

func (m *latency) advance(t *tracked, now look, when fold.Moment) {
	if now.outcome == status.Failed && t.outcome != status.Failed {
		t.failedAt = when
	}
	m.counts[t.outcome]--
	m.counts[now.outcome]++
	if t.look = now; now.outcome != status.Ready {
		return
	}
	if m.everReady = true; !t.since.IsZero() {
		m.durations.Add(when.Since(t.since))
		m.slowest.Offer(t.namespace, t.name, when.Since(t.since))
		t.since = fold.Moment{}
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
	return fold.Wait{Timeout: cmp.Or(config.Timeout, defaultTimeout), Done: func() bool { return m.done(config) }}
}
