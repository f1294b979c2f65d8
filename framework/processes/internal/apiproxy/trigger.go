package apiproxy

import (
	"errors"
	"net/http"
	"slices"
	"sync"
)

// writeTrigger lets writes through one at a time, so that none follows the last that it allows.
type writeTrigger struct {
	replicas []int
	action   func(replica int)

	turn chan struct{}
	left int // guarded by turn
}

// AfterWrites calls action once the server has taken that many more writes of the replicas, not counting Leases, Events,
// access reviews and dry runs. The answer to the last one is held until action returns. After disarm, action does not run.
func (p *Proxy) AfterWrites(count int, replicas []int, action func(replica int)) (disarm func(), err error) {
	var armed sync.Once
	trigger := &writeTrigger{replicas: replicas, left: count, turn: make(chan struct{}, 1)}
	remove := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.writeTrigger = nil
	}
	trigger.action = func(replica int) {
		armed.Do(func() {
			action(replica)
			remove()
		})
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.writeTrigger != nil {
		return nil, errors.New("an earlier fault is still waiting for its writes")
	}
	p.writeTrigger = trigger
	return func() { armed.Do(remove) }, nil
}

// pass sends a write on when its turn comes, and runs the action before the last one is answered.
func (t *writeTrigger) pass(r *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	response, err := send(r)
	if err == nil && response.StatusCode/100 == 2 {
		t.left--
		if t.left == 0 {
			t.action(requestOf(r).caller.replica)
		}
	}
	return response, err
}

func (t *writeTrigger) covers(req *request) bool {
	return t != nil && req.doesWork() && slices.Contains(t.replicas, req.caller.replica)
}
