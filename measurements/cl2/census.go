package cl2

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/timing"
	"github.com/plimsoll/plimsoll/reports"
)

// selector is the params that choose objects.
type selector struct {
	Namespace     string `json:"namespace"     doc:"Default: all namespaces."`
	LabelSelector string `json:"labelSelector" doc:"Selects objects by label."`
	FieldSelector string `json:"fieldSelector" doc:"Selects objects by field."`
}

func (s selector) query() framework.Query {
	return framework.Query{Namespace: s.Namespace, LabelSelector: s.LabelSelector, FieldSelector: s.FieldSelector}
}

func requiredCount(param string, value *int) error {
	if value == nil {
		return errors.New(param + " is required")
	}
	return selection.NotNegative(param, *value)
}

// follow starts a loop with the subscriptions that watch makes.
func follow(ctx context.Context, env *framework.Env, watch func(*framework.Loop)) (*framework.Loop, error) {
	loop := env.NewLoop()
	loop.Do(func() { watch(loop) })
	if err := loop.Sync(ctx); err != nil {
		loop.Close()
		return nil, err
	}
	return loop, nil
}

// firstFew sorts names, and joins those that a message has room for.
func firstFew(names []string) string {
	const shown = 3
	slices.Sort(names)
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// standing is how an object counts in a wait.
type standing int

const (
	uncounted standing = iota
	wanted
	pending
	broken
	standings
)

// census counts objects by standing, and can name those that are not as wanted.
type census struct {
	counts [standings]int
	others map[types.UID]string
}

func countEvent[T any](c *census, e framework.Event[T], standingOf func(*framework.Object[T]) (standing, string)) {
	if e.Old != nil {
		was, _ := standingOf(e.Old)
		c.counts[was]--
		delete(c.others, e.Old.UID)
	}
	if e.New == nil {
		return
	}
	is, why := standingOf(e.New)
	if c.counts[is]++; is == pending || is == broken {
		if c.others == nil {
			c.others = map[types.UID]string{}
		}
		c.others[e.New.UID] = fmt.Sprintf("%s (%s)", timing.Name(e.New.Namespace, e.New.Name), why)
	}
}

func (c *census) total() int { return c.counts[wanted] + c.counts[pending] + c.counts[broken] }

func (c *census) explain() string {
	names := make([]string, 0, len(c.others))
	for _, name := range c.others {
		names = append(names, name)
	}
	if len(names) == 0 {
		return ""
	}
	return ": " + firstFew(names)
}

var (
	foundMetric  = framework.MetricInfo{Name: "ready", Unit: reports.Count, Better: reports.Higher, Exact: true, Doc: "Objects that were as wanted when the wait ended."}
	othersMetric = framework.MetricInfo{Name: "unready", Unit: reports.Count, Better: reports.Lower, Doc: "Other selected objects."}
)

// countWait is a single call that waits for a census to come right.
type countWait struct {
	method string
	// goal completes "expected ...".
	goal    string
	timeout time.Duration
	watch   func(*framework.Loop, *census)
	done    func(*census) bool
	// also, if set, adds to the result of a view that is current.
	also func(*reports.Result, *census)

	loop   *framework.Loop
	census census
}

func (m *countWait) Start(ctx context.Context, env *framework.Env) (err error) {
	m.loop, err = follow(ctx, env, func(loop *framework.Loop) { m.watch(loop, &m.census) })
	return err
}

// Gather is the single call, so it ends the watch.
func (m *countWait) Gather(ctx context.Context) (reports.Result, error) {
	if m.loop == nil {
		return reports.Result{}, selection.ErrNotStarted
	}
	defer m.loop.Close()
	r, c := reports.Result{Method: m.method}, &m.census
	m.loop.Settle(ctx, framework.State, m.timeout, func() bool { return m.done(c) }, func(stale error) {
		r.Add(foundMetric.Of(float64(c.counts[wanted]), c.total()), othersMetric.Of(float64(c.total()-c.counts[wanted]), c.total()))
		switch {
		case stale != nil:
			r.Doubt(stale.Error())
		case m.done(c):
			r.Decide(foundMetric.Name, reports.Pass, "")
		default:
			r.Decide(foundMetric.Name, reports.Fail, fmt.Sprintf("expected %s, found %d of %d after %v%s", m.goal, c.counts[wanted], c.total(), m.timeout, c.explain()))
		}
		if stale == nil && m.also != nil {
			m.also(&r, c)
		}
	})
	return r, nil
}

func skipped(method, reason string) reports.Result {
	r := reports.Result{Method: method}
	r.Decide("", reports.Skipped, reason)
	return r
}
