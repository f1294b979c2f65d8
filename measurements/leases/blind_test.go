package leases_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/measurements/leases"
	"github.com/plimsoll/plimsoll/reports"
)

// keepRenewing lets a minute pass, in which the named leases are renewed every ten seconds.
func keepRenewing(cluster *frameworktest.Cluster, names ...string) {
	for range 6 {
		cluster.Advance(10 * time.Second)
		renew(cluster, names...)
	}
}

func TestLateRenewalsRetractAnExpiry(t *testing.T) {
	cluster, counter := started(t, leases.Config{}, "a", "b")
	cluster.Stall()
	keepRenewing(cluster, "a", "b")
	if got := counter.Counts().Valid; got != 0 {
		t.Fatalf("in a stall that nobody has noticed, valid is %d, want 0", got)
	}
	cluster.Resume()
	wantExactly(t, cluster.Gather(counter), figures{"valid": 2, "valid.min": 2, "expirations": 0, "leaderless.max": 0, "renewal_gap.max": 10})
}

func TestRenewalInFlightWhenTheWatchBreaks(t *testing.T) {
	cluster, counter := started(t, leases.Config{}, "a")
	cluster.Advance(10 * time.Second)
	cluster.Disconnect()
	cluster.Apply(held("a", "a", cluster.Now().Add(-time.Millisecond)))
	keepRenewing(cluster, "a")
	cluster.Resume()
	wantExactly(t, cluster.Gather(counter), figures{"valid.min": 1, "expirations": 0, "leaderless.max": 0})
}

func TestTrueExpiryInABlindSpellIsFoundAfterwards(t *testing.T) {
	cluster, counter := started(t, leases.Config{}, "a", "b")
	cluster.Disconnect()
	keepRenewing(cluster, "b")
	renew(cluster, "a")
	if got, want := counter.Counts(), (leases.Counts{Valid: 2, Effective: 2, Stale: true}); got != want {
		t.Errorf("while blind the counts are %+v, want %+v", got, want)
	}
	blind := cluster.Gather(counter)
	wantExactly(t, blind, figures{"effective": 2})
	for _, line := range []string{"valid == 2", "valid == 0", "valid.min >= 2", "expired == 0"} {
		wantVerdict(t, expecting(t, blind, line), reports.Inconclusive, "not known to be current")
	}

	cluster.Resume()
	wantExactly(t, cluster.Gather(counter), figures{"valid": 2, "valid.min": 1, "expirations": 1, "leaderless.max": 30})
}

func TestLossySpellOpensTheHistory(t *testing.T) {
	cluster, counter := started(t, leases.Config{}, "a", "b", "c")
	cluster.Disconnect()
	keepRenewing(cluster, "a", "b")
	cluster.Delete(held("c", "c", cluster.Now()))
	cluster.Relist()
	result := cluster.Gather(counter)
	wantExactly(t, result, figures{"valid": 2, "expired": 0, "watches{code=410,reason=Expired}": 1})
	wantRange(t, result, "valid.min", 0, 2)
	wantAtLeast(t, result, "valid.max", 3)
	wantAtLeast(t, result, "holder_changes", 0)
	wantAtLeast(t, result, "renewal_gap.max", 0)
	wantVerdict(t, expecting(t, result, "valid.min >= 2"), reports.Inconclusive, "0 to 2")
	wantVerdict(t, expecting(t, result, "valid.min >= 3"), reports.Fail, "0 to 2")
	wantVerdict(t, expecting(t, result, "valid == 2"), reports.Pass, "")
}

func TestRenewalStampedInTimeThatArrivesTooLate(t *testing.T) {
	cluster, counter := started(t, leases.Config{}, "a")
	cluster.Advance(32 * time.Second)
	cluster.Apply(held("a", "a", cluster.Now().Add(-5*time.Second)))
	result := cluster.Gather(counter)
	wantExactly(t, result, figures{"valid": 1, "skew.max": 5})
	wantRange(t, result, "valid.min", 0, 1)
	wantRange(t, result, "leaderless.max", 0, 2)
}

// TestRandomHistories plays the same writes to a cluster that is watched well and to one whose watch
// keeps breaking. The first must agree with a recount, and the second must never rule out the first.
func TestRandomHistories(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			names := []string{"a", "b", "c", "d", "e", "f"}
			good, seeing := started(t, leases.Config{}, names...)
			bad, blinded := started(t, leases.Config{}, names...)
			expiry := map[string]time.Time{}
			for _, name := range names {
				expiry[name] = good.Now().Add(30 * time.Second)
			}
			fewest := len(names)
			recount := func() {
				valid := 0
				for _, at := range expiry {
					if at.After(good.Now()) {
						valid++
					}
				}
				if got := seeing.Counts().Valid; got != valid {
					t.Fatalf("valid is %d, a recount gives %d", got, valid)
				}
				fewest = min(fewest, valid)
			}

			for range 60 {
				pause := time.Duration(1+random.IntN(4000)) * time.Millisecond
				good.Advance(pause)
				bad.Advance(pause)
				recount()
				name, holder := names[random.IntN(len(names))], "A"
				switch random.IntN(30) {
				case 0:
					good.Delete(held(name, "", good.Now()))
					bad.Delete(held(name, "", good.Now()))
					delete(expiry, name)
					recount()
					continue
				case 1:
					holder = ""
				case 2:
					holder = "B"
				case 3, 4:
					bad.Stall()
				case 5:
					bad.Disconnect()
				case 6, 7:
					bad.Resume()
				case 8:
					if seed%2 == 0 {
						bad.Relist()
					}
				}
				good.Apply(held(name, holder, good.Now()))
				bad.Apply(held(name, holder, good.Now()))
				if expiry[name] = good.Now().Add(30 * time.Second); holder == "" {
					delete(expiry, name)
				}
				recount()
			}
			bad.Resume()

			truth, got := good.Gather(seeing), bad.Gather(blinded)
			wantExactly(t, truth, figures{"valid.min": float64(fewest)})
			for _, id := range []string{"valid", "expired", "released"} {
				wantExactly(t, got, figures{id: metric(t, truth, id).Value})
			}
			for _, id := range []string{"valid.min", "valid.max", "expirations", "holder_changes", "leaderless.max", "expired_age.max", "renewal_gap.max"} {
				want := metric(t, truth, id).Value
				if low, high := metric(t, got, id).Bounds(); want < low || want > high {
					t.Errorf("%s is %v, but the broken watch gave %v to %v", id, want, low, high)
				}
			}
		})
	}
}
