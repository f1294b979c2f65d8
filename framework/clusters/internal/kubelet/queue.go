package kubelet

import (
	"context"
	"log"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/util/workqueue"

	"github.com/plimsoll/plimsoll/internal/kube"
)

// client-go keeps 25 idle connections for each client. More workers than that would keep opening new ones.
const (
	podWorkers    = 24
	nodeWorkers   = 16
	volumeWorkers = 4
)

// queue holds the keys of the objects that need a look. No two workers have the same key at once.
type queue[Key comparable] struct {
	workqueue.TypedRateLimitingInterface[Key]
}

func newQueue[Key comparable]() queue[Key] {
	pauses := workqueue.NewTypedItemExponentialFailureRateLimiter[Key](kube.FirstPause, kube.LongestPause)
	return queue[Key]{workqueue.NewTypedRateLimitingQueue(pauses)}
}

// work starts workers that call sync for each key, and again for as long as it fails. They end with ctx.
func (q queue[Key]) work(ctx context.Context, workers int, sync func(context.Context, Key) error) {
	context.AfterFunc(ctx, q.ShutDown)
	logging := &rate.Sometimes{Interval: time.Second} // an outage fails every key
	for range workers {
		go func() {
			for {
				key, shutDown := q.Get()
				if shutDown {
					return
				}
				if err := sync(ctx, key); err != nil {
					logging.Do(func() { log.Printf("%v: %v", key, err) })
					q.AddRateLimited(key)
				} else {
					q.Forget(key)
				}
				q.Done(key)
			}
		}()
	}
}
