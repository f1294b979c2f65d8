package load

import (
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

const (
	// slowAfter is the age at which a request is announced although it has not ended, so that a gather cannot miss a stall.
	slowAfter = 250 * time.Millisecond
	// frozenAfter is the age by which a running process has surely noticed that a request is slow.
	// If it notices only later, the process was frozen, and the reply may have been waiting all along.
	frozenAfter = 2 * slowAfter
)

// timer times the requests of one action. All of them are as late as the action was.
type timer struct {
	meter *Meter
	// stream is nil for an action with no schedule.
	stream *Stream
	// catchUp is the part of late that the pacer chose.
	late, catchUp time.Duration
	starved       bool
}

// Start implements [objects.Timer].
func (t *timer) Start(verb, resource string) func(objects.RequestResult) {
	r := &timedRequest{timer: t, verb: verb, resource: resource, began: time.Now()}
	r.alarm = t.meter.afterFunc(slowAfter, r.announceSlow)
	return r.end
}

// timedRequest is a request that is under way.
type timedRequest struct {
	*timer
	verb, resource string
	began          time.Time
	alarm          *time.Timer

	// first runs for the alarm or for the request's end, whichever comes first. It sets the fields below.
	first sync.Once
	// slow numbers a request that was announced before it ended.
	slow   uint64
	frozen bool
}

func (r *timedRequest) announceSlow() {
	r.first.Do(func() {
		now := time.Now()
		r.frozen = now.Sub(r.began) > frozenAfter
		r.slow = r.meter.numbered.Add(1)
		request := r.asOf(now)
		request.Pending = true
		r.meter.listener.Request(request)
	})
}

func (r *timedRequest) end(outcome objects.RequestResult) {
	now := time.Now()
	r.alarm.Stop()
	r.first.Do(func() { r.frozen = now.Sub(r.began) > frozenAfter })
	request := r.asOf(now)
	request.Errors = outcome.Errors
	request.Retries = outcome.Retries
	request.Bytes = outcome.Bytes
	r.meter.listener.Request(request)
	if r.stream != nil {
		r.stream.count(request)
	}
}

func (r *timedRequest) asOf(now time.Time) sent.Request {
	service := now.Sub(r.began)
	return sent.Request{
		Verb:     r.verb,
		Resource: r.resource,
		Slow:     r.slow,
		Latency:  r.late + service,
		Service:  service,
		CatchUp:  r.catchUp,
		Starved:  r.starved || r.frozen || r.meter.shortOfCPU(now),
	}
}
