package steps

import (
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
	"github.com/plimsoll/plimsoll/scenarios/internal/load"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

func TestALoadMissesItsClaimOnlyIfItMissedItsRate(t *testing.T) {
	shard := func(late time.Duration, achieved float64, unsent int) load.Result {
		pace := sent.Pace{Behind: late > time.Second, Achieved: achieved, Unsent: unsent}
		return load.Result{Stats: pacing.Stats{Started: 10, Late: late}, Pace: pace}
	}
	onTime, slightlyLate, slow := shard(0, 1, 0), shard(5*time.Second, 0.99, 0), shard(5*time.Second, 0.9, 0)
	for name, c := range map[string]struct {
		shards    []load.Result
		ownLimits []string
		missed    bool
	}{
		"on time":                    {shards: []load.Result{onTime, onTime}},
		"a hiccup in a short load":   {shards: []load.Result{shard(1500*time.Millisecond, 0.4, 0)}},
		"a stall in a long load":     {shards: []load.Result{onTime, slightlyLate}},
		"one worker missed its rate": {shards: []load.Result{slightlyLate, slow, onTime}, missed: true},
		"actions were given up":      {shards: []load.Result{shard(1500*time.Millisecond, 0.5, 10)}, missed: true},
		"no action started":          {shards: []load.Result{{}}, missed: true},
		"a limit on the rate":        {shards: []load.Result{slow}, ownLimits: []string{"rate.achieved"}},
		"a limit on something else":  {shards: []load.Result{slow}, ownLimits: []string{"errors"}, missed: true},
	} {
		var whole load.Result
		for _, part := range c.shards {
			whole.Merge(&part)
		}
		evidence := &claims.Evidence{}
		checkRateClaim(NewRun(nil, &Settings{Evidence: evidence}, &Connection{}, name), &claims.Claim{OwnLimits: c.ownLimits}, whole)
		if evidence.AnyMissed() != c.missed {
			t.Errorf("%s: missed is %t", name, evidence.AnyMissed())
		}
	}
}
