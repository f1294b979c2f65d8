package leasefleet

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// overdueShare is the share of the time for which renewals may be overdue.
	overdueShare = 0.05
	// overdueSlack is allowed however short the run, so that one hiccup does not spoil it.
	overdueSlack = 2 * time.Second
)

// Progress is what has become of one step. It is safe for concurrent use.
type Progress struct {
	leases    int
	period    time.Duration
	abandoned atomic.Int64

	mu sync.Mutex
	// held and overdue are summed over the leases, in seconds. A lease is overdue from when a renewal is due until one succeeds.
	held, overdue float64
	refusal       error
}

// Abandoned counts the leases that the step has stopped renewing so far. A lease that had been deleted does not count.
func (p *Progress) Abandoned() int { return int(p.abandoned.Load()) }

// Shortfall returns an error if the step's leases were not renewed as the step asked. Call it once the fleet is closed.
// outages are the lengths of the times for which the scenario itself stopped the API server.
func (p *Progress) Shortfall(outages []time.Duration) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusal != nil || p.leases == 0 {
		return p.refusal
	}
	held, overdue := p.held/float64(p.leases), p.overdue/float64(p.leases)
	allowed := max(overdueShare*held, overdueSlack.Seconds())
	for _, outage := range outages {
		allowed += (outage + p.period).Seconds()
	}
	if overdue > allowed {
		return fmt.Errorf("the leases' renewals were overdue for %.1fs of %.1fs, on average", overdue, held)
	}
	return nil
}

// noteRenewal takes a renewal that has succeeded. Lateness of under half a period is taken for the time of the request itself.
func (p *Progress) noteRenewal(due time.Time) {
	late := time.Since(due)
	if late < p.period/2 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.overdue += late.Seconds()
}

func (p *Progress) noteRefusal(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusal = cmp.Or(p.refusal, err)
}

// noteEnd takes a lease that is renewed no more, with the time at which its next renewal was due.
func (p *Progress) noteEnd(started, due time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held += time.Since(started).Seconds()
	p.overdue += max(0, time.Since(due).Seconds())
}
