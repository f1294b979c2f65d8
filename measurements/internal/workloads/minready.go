package workloads

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

// minReadyTimers has a timer for each pod that was seen to turn ready less than minReadySeconds ago. The values stop
// the timers. The workload's status cannot be trusted meanwhile: if it lags, it may count other pods as available.
type minReadyTimers map[types.UID]func()

func (t minReadyTimers) forget(pod types.UID) {
	if stop := t[pod]; stop != nil {
		stop()
		delete(t, pod)
	}
}

func (t minReadyTimers) forgetAll() {
	for pod := range t {
		t.forget(pod)
	}
}

// timeMinReady starts or stops a pod's timer. before and after are the pod's owners, and either may be nil.
func (w *watcher) timeMinReady(e podview.Change, before, after *owner) {
	wasReady := e.Old != nil && e.Old.Value.Available()
	isReady := after != nil && e.New.Value.Available()
	if wasReady && before != nil && (!isReady || before != after) {
		before.newlyReady.forget(e.Old.UID)
	}
	// A list does not tell when a pod turned ready, and neither does an adoption, so there the status decides.
	seenTurningReady := isReady && !wasReady && !e.Initial && !e.Net
	if !seenTurningReady || !after.live() || after.object.Value.minReadySeconds == 0 {
		return
	}
	if after.newlyReady == nil {
		after.newlyReady = minReadyTimers{}
	}
	pod := e.New.UID
	after.newlyReady[pod] = w.sources.After(time.Duration(after.object.Value.minReadySeconds)*time.Second, func() {
		delete(after.newlyReady, pod)
		w.tree.changed(after, w.now())
	})
}
