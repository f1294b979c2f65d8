package fold

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/reports"
)

// host is the life cycle that every fold shares.
type host struct {
	method  string
	config  any
	invalid error
	// identifier and expect are the scenario's, for the recording.
	identifier string
	expect     []reports.Expectation
	attach     func(*Sources) error
	// busy is held during Start.
	busy    chan struct{}
	sources atomic.Pointer[Sources]
}

// Hosted is a [Measurement], or a type that embeds one.
type Hosted interface{ core() *host }

func (h *host) core() *host { return h }

// Start returns once the initial state has been seen. A second Start does nothing.
func (h *host) Start(ctx context.Context, env *framework.Env) (err error) {
	h.busy <- struct{}{}
	defer func() { <-h.busy }()
	if h.invalid != nil || h.sources.Load() != nil {
		return h.invalid
	}
	s := newSources(env)
	s.turn(func() note {
		return note{Turn: turnStart, Method: h.method, Identifier: h.identifier, Cluster: env.Name(), Params: paramsOf(h.config), Expect: lines(h.expect)}
	}, func() { err = h.attach(s) })
	if err == nil {
		found := s.reach(ctx, (*Source).sync)
		s.turn(func() note { return note{Turn: turnStarted, Proofs: found} }, func() { _, err = s.apply(found) })
	}
	if err = cmp.Or(s.loop.Err(), err); err != nil {
		s.close()
		return err
	}
	h.sources.Store(s)
	return nil
}

// Close ends the measurement's sources before the environment does.
func (h *host) Close() {
	if s := h.sources.Load(); s != nil {
		s.close()
	}
}

func (s *Sources) close() {
	s.mark(note{Turn: turnClose})
	s.env.Close()
}

func (h *host) gather(ctx context.Context, p plan) (reports.Result, error) {
	g, err := h.begin(ctx, p)
	if err != nil {
		return reports.Result{}, err
	}
	g.provesAll = hub.WantsHistory(ctx)
	settle(ctx, nil, g)
	return g.conclude(ctx), nil
}

// Peek runs read among the fold's handlers, after the entries that have arrived. It sends no request, so the state may be behind.
func Peek(m Hosted, read func()) error {
	s := m.core().sources.Load()
	if s == nil {
		return ErrNotStarted
	}
	s.loop.Do(read)
	return nil
}

// Confirm is Peek on a view that has caught up. It returns why the view is not known to be current, if it is not.
func Confirm(ctx context.Context, m Hosted, read func()) error {
	return Act(ctx, m, func() (Wait, error) {
		return Wait{Done: func() bool { return true }, Write: func(*Sheet) { read() }}, nil
	})
}

// Act runs change among the fold's handlers. If the Wait that it returns has a Done, Act waits as a gather
// does, runs the Wait's Write, and returns why the view is not known to be current, or else a failure that Write decided.
func Act(ctx context.Context, m Hosted, change func() (Wait, error)) error {
	return m.core().act(ctx, acting("", nil, change))
}

func acting(action string, config any, change func() (Wait, error)) plan {
	return plan{wait: change, acts: true, action: action, config: config, write: func(*Sheet) {}}
}

func (h *host) act(ctx context.Context, p plan) error {
	g, err := h.begin(ctx, p)
	if err != nil {
		return err
	}
	defer g.end()
	if g.idle {
		return nil
	}
	if settle(ctx, nil, g); g.stale == nil {
		for _, ruling := range g.page.rulings {
			if ruling.verdict == reports.Fail {
				return errors.New(ruling.reason)
			}
		}
	}
	return g.stale
}
