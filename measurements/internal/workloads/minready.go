package workloads

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

// youngPods were seen to turn ready less than minReadySeconds ago. A status that lags may count
// other pods as available, so it cannot speak for these. The values stop their timers.
type youngPods map[types.UID]func()

func (y youngPods) forget(pod types.UID) {
	if stop := y[pod]; stop != nil {
		stop()
		delete(y, pod)
	}
}

func (y youngPods) forgetAll() {
	for pod := range y {
		y.forget(pod)
	}
}

// agePod follows a pod from one owner to the next, which are mostly the same. Either may be nil.
func (t *Tracker) agePod(e podview.Change, before, after *owner) {
	was, is := before != nil && e.Old.Value.Available(), after != nil && e.New.Value.Available()
	if was && (!is || before != after) {
		before.young.forget(e.Old.UID)
	}
	// A list does not tell when a pod turned ready, and neither does an adoption, so there the status decides.
	if !is || e.Old != nil && e.Old.Value.Available() || e.Initial || e.Net || !after.live() || after.object.Value.minReadySeconds == 0 {
		return
	}
	if after.young == nil {
		after.young = youngPods{}
	}
	pod := e.New.UID
	after.young[pod] = t.sources.After(time.Duration(after.object.Value.minReadySeconds)*time.Second, func() {
		delete(after.young, pod)
		t.touch(after, t.now())
	})
}
