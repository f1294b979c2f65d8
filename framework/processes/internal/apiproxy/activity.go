package apiproxy

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// returnTime is how long a process may take to send its first request, or to replace a watch. It is an informer's longest back-off.
	returnTime = 30 * time.Second
	// electionTime is how long after a Lease's expiry a candidate may take to notice.
	electionTime = 10 * time.Second
	// retryAfterTime is how long a client may take to repeat a request that got 429.
	retryAfterTime = 1500 * time.Millisecond
	// maxRemembered bounds the failing requests, and the namespaces, that the proxy keeps in mind.
	maxRemembered = 100_000
)

// activity is what the proxy knows of whether the process has work left. The proxy's lock guards it.
type activity struct {
	// last is when the process last did something that counts, or got something to do.
	last     time.Time
	inFlight map[*request]Request
	failing  map[Request]*backOff
	// lapsed has the watches that a fault has ended, and since when they have not been replaced.
	lapsed map[watcher]time.Time
	// watchers has, for each resource that was ever watched, the latest run of each replica that did so.
	watchers map[schema.GroupResource]map[int]*caller
	// speakers has the latest run of each replica that sent a request.
	speakers map[int]*caller
	// namespaces and clusterWide say where the process has written.
	namespaces  map[string]bool
	clusterWide map[schema.GroupKind]bool
}

type watcher struct {
	caller   *caller
	resource schema.GroupResource
}

// backOff follows the failures of one request.
type backOff struct {
	caller *caller
	latest Request
	gap    time.Duration
	// doublings counts the gaps in a row that were about twice the one before.
	doublings int
}

func newActivity() activity {
	return activity{
		inFlight: map[*request]Request{}, failing: map[Request]*backOff{}, lapsed: map[watcher]time.Time{},
		watchers: map[schema.GroupResource]map[int]*caller{}, speakers: map[int]*caller{},
		namespaces: map[string]bool{}, clusterWide: map[schema.GroupKind]bool{},
	}
}

func (a *activity) note() { a.last = time.Now() }

func (a *activity) noteArrival(req *request) {
	if a.speakers[req.Replica] != req.caller {
		a.speakers[req.Replica] = req.caller
		a.note()
	}
	if req.DoesWork() {
		a.inFlight[req] = req.Request
	}
}

// noteWatch counts a watch only if it shows that the process is still filling its caches.
func (a *activity) noteWatch(w *watch) {
	key := watcher{w.caller, w.resource}
	_, replaces := a.lapsed[key]
	if replaces || a.watchers[w.resource][w.Replica] != w.caller {
		a.note()
	}
	delete(a.lapsed, key)
	if a.watchers[w.resource] == nil {
		a.watchers[w.resource] = map[int]*caller{}
	}
	a.watchers[w.resource][w.Replica] = w.caller
}

func (a *activity) awaitWatch(w *watch) { a.lapsed[watcher{w.caller, w.resource}] = time.Now() }

func (a *activity) noteAnswer(req *request) {
	// Many controllers create and delete without a look first, and take these answers for success.
	isSoAlready := req.Code == http.StatusNotFound || req.Reason == string(metav1.StatusReasonAlreadyExists)
	failed := req.DoesWork() && req.IsRefused() && !isSoAlready || req.refusedBy != nil && !req.IsHousekeeping()
	if req.DoesWork() && (req.Changed || failed) {
		a.note()
		a.notePlace(req)
	}
	if failed {
		a.noteFailure(req)
	} else if len(a.failing) > 0 {
		delete(a.failing, req.Target())
	}
}

func (a *activity) notePlace(req *request) {
	switch {
	case req.Namespace != "" && len(a.namespaces) < maxRemembered:
		a.namespaces[req.Namespace] = true
	case req.Namespace == "" && req.Taken:
		a.clusterWide[schema.GroupKind{Group: req.Group, Kind: req.Kind}] = true
	}
}

func (a *activity) noteFailure(req *request) {
	b := a.failing[req.Target()]
	if b == nil {
		if len(a.failing) >= maxRemembered {
			clear(a.failing)
		}
		a.failing[req.Target()] = &backOff{caller: req.caller, latest: req.Request}
		return
	}
	gap := req.At.Sub(b.latest.At)
	b.doublings++
	if gap < b.gap*3/2 || gap > b.gap*5 {
		b.doublings = 0
	}
	b.caller, b.latest, b.gap = req.caller, req.Request, gap
}

// isDue reports whether the request is likely to be sent again. Work queues double their pause after each failure.
func (b *backOff) isDue() bool {
	since := time.Since(b.latest.At)
	isBackingOff := b.doublings >= 2 && since < b.gap*5/2
	isThrottled := b.latest.Code == http.StatusTooManyRequests && since < retryAfterTime
	return (isBackingOff || isThrottled) && !b.caller.dismissed.Load()
}

// Activity says whether a process has work left.
type Activity struct {
	// Last is when it last changed something, failed to, or got a reason to look at its objects again.
	Last time.Time
	// Awaited names something that it is known to be about to do. It is empty if there is nothing.
	Awaited string
	// Held names a watch whose events a fault holds back, or is empty.
	Held string
}

// Activity takes the replicas that are paused, whose Leases others are about to take.
func (p *Proxy) Activity(paused []int) Activity {
	p.mu.Lock()
	defer p.mu.Unlock()
	found := Activity{Last: p.activity.last, Awaited: p.activity.awaited()}
	for _, c := range p.callers {
		speaker := p.activity.speakers[c.replica]
		isSilent := speaker == nil || speaker.admitted.Before(c.admitted)
		if isSilent && time.Since(c.admitted) < returnTime {
			found.Awaited = fmt.Sprintf("replica %d has sent no request since it started", c.replica)
		}
	}
	if len(p.activity.speakers) == 0 { // however long that lasts, its quiet says nothing
		found.Awaited = "it has never sent a request: does it use $KUBECONFIG?"
	}
	for lease, holder := range p.leases {
		isVacant := holder.caller.dismissed.Load() || slices.Contains(paused, holder.Replica)
		if isVacant && time.Since(holder.expires) < electionTime {
			found.Awaited = "no replica has taken Lease " + lease + " over"
		}
	}
	for w := range p.watches {
		if w.held.Load() > 0 && w.ctx.Err() == nil && !w.IsHousekeeping() {
			found.Held = "a fault holds back events of " + w.Resource
		}
	}
	return found
}

func (a *activity) awaited() string {
	for _, req := range a.inFlight {
		return req.String() + " is in flight"
	}
	for _, b := range a.failing {
		if b.isDue() {
			return fmt.Sprintf("%s keeps failing (%s), and is about to be tried again", b.latest, b.latest.Outcome())
		}
	}
	maps.DeleteFunc(a.lapsed, func(w watcher, since time.Time) bool {
		return w.caller.dismissed.Load() || time.Since(since) > returnTime
	})
	for w := range a.lapsed {
		return "it has not replaced its watch of " + w.resource.Resource
	}
	return ""
}

// HasWritten reports whether the process has written in a namespace, or else to a kind that has none.
func (p *Proxy) HasWritten(group, kind, namespace string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if namespace == "" {
		return p.activity.clusterWide[schema.GroupKind{Group: group, Kind: kind}]
	}
	return p.activity.namespaces[namespace]
}
