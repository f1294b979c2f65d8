package processes_test

import (
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/processes"
)

func TestATrafficFaultTellsWhenItHits(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t), t.Context()
	p := r.start(toySpec())
	client := r.configMaps(r.config(0))
	for name, c := range map[string]struct {
		traffic processes.Traffic
		want    bool
	}{
		"delay":           {processes.Traffic{Delay: 200 * time.Millisecond}, true},
		"fail":            {processes.Traffic{FailRate: 1, Code: 409}, true},
		"cut":             {processes.Traffic{CutWatches: true}, true},
		"watch-delay":     {processes.Traffic{WatchDelay: 200 * time.Millisecond}, true},
		"another-replica": {processes.Traffic{Replicas: []int{1}, Delay: time.Hour, FailRate: 1, CutWatches: true}, false},
	} {
		existing, err := client.List(ctx, ours())
		r.check(err)
		options := ours()
		options.ResourceVersion = existing.ResourceVersion
		events, err := client.Watch(ctx, options)
		r.check(err)

		fault := p.Disturb(c.traffic)
		if err := create(ctx, client, name); err == nil {
			<-events.ResultChan()
		}
		fault.Undo()
		events.Stop()
		if _, hit := fault.Hit(); hit != c.want {
			t.Errorf("%s: got a hit: %v, want %v", name, hit, c.want)
		}
	}
}
