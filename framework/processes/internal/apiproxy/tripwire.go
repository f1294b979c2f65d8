package apiproxy

import (
	"errors"
	"net/http"
	"slices"
	"sync"
)

// tripwire lets writes through one at a time, so that none follows the last that it allows.
type tripwire struct {
	replicas []int
	trip     func(replica int)

	turn chan struct{}
	left int // guarded by turn
}

// AfterWrites calls trip once the server has taken that many more writes of the replicas, not counting Leases, Events,
// access reviews and dry runs. The answer to the last one is held until trip returns. After disarm, trip does not run.
func (p *Proxy) AfterWrites(count int, replicas []int, trip func(replica int)) (disarm func(), err error) {
	var armed sync.Once
	wire := &tripwire{replicas: replicas, left: count, turn: make(chan struct{}, 1)}
	remove := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.tripwire = nil
	}
	wire.trip = func(replica int) {
		armed.Do(func() {
			trip(replica)
			remove()
		})
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tripwire != nil {
		return nil, errors.New("an earlier fault is still waiting for its writes")
	}
	p.tripwire = wire
	return func() { armed.Do(remove) }, nil
}

// pass sends a write on when its turn comes, and trips before the last one is answered.
func (t *tripwire) pass(r *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	response, err := send(r)
	if err == nil && response.StatusCode/100 == 2 {
		if t.left--; t.left == 0 {
			t.trip(requestOf(r).caller.replica)
		}
	}
	return response, err
}

func (t *tripwire) covers(req *request) bool {
	return t != nil && req.doesWork() && slices.Contains(t.replicas, req.caller.replica)
}
