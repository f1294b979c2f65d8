package hub

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

func ignore(Event) {}

// No pod changes. The server's cache still moves on, as it does where etcd sends progress notifications.
func TestIdleWatchingCostsNoLists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, server := NewWithT(t), &fakeServer{}
		server.watch = func(ctx context.Context, _ int64, events io.Writer) {
			sendBookmark(ctx, events, func() int64 { return server.version.Add(1) })
		}
		h := server.connect(t, 10)
		syncedSubscription(t, h, ignore)
		time.Sleep(2*longWatch + time.Minute)
		g.Expect(server.lists.Load()).To(BeEquivalentTo(1))
		g.Expect(server.versionReads.Load()).To(BeZero())
		g.Expect(server.discoveries.Load()).To(BeEquivalentTo(1))
		g.Expect(h.Trust().BlindSpells).To(BeEmpty())
	})
}

// A cache that stands still gives no bookmark. Only a consistent read can then tell a quiet watch from a stalled one.
func TestACacheThatStandsStillCostsOneSmallListForEachSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, server := NewWithT(t), &fakeServer{}
		var readsSeen atomic.Int64
		server.watch = func(ctx context.Context, _ int64, events io.Writer) {
			reads := server.versionReads.Load()
			cacheMoved := readsSeen.Swap(reads) < reads
			if cacheMoved {
				sendBookmark(ctx, events, func() int64 { return server.version.Add(1) })
			}
		}
		h := server.connect(t, 10)
		syncedSubscription(t, h, ignore)
		// A round is a silence, a probe that ends empty, and a short watch that gets its bookmark.
		const round = silenceLimit + shortWatch + 2*transitTime + shortWatch
		time.Sleep(10 * round)
		g.Expect(server.lists.Load()).To(BeEquivalentTo(1))
		g.Expect(server.versionReads.Load()).To(BeEquivalentTo(10))
		g.Expect(h.Trust().BlindSpells).To(BeEmpty())
	})
}

func TestAStalledWatchIsReplacedAndItsEventsAreLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, server := NewWithT(t), &fakeServer{hasPod: true}
		server.watch = func(_ context.Context, n int64, events io.Writer) {
			if n > 1 {
				sendEvent(events, "MODIFIED", 11)
			}
		}
		h, began := server.connect(t, 10), time.Now()
		var last Event
		sub := syncedSubscription(t, h, func(e Event) { last = e })
		server.version.Store(11)

		g.Expect(sub.loop.Wait(t.Context(), func() bool { return last.New == "11" })).To(Succeed())
		g.Expect(last.At).To(BeTemporally("==", began.Add(silenceLimit+2*transitTime)))
		g.Expect(last.At.Add(-last.Late)).To(BeTemporally("==", began))
		synctest.Wait()
		g.Expect(h.Trust().BlindSpells).To(ConsistOf(And(HaveField("Cause", Stall), HaveField("Lossy", false))))
	})
}

func TestCatchUpFailsOnAServerThatWentBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, server := NewWithT(t), &fakeServer{hasPod: true}
		sub := syncedSubscription(t, server.connect(t, 100), ignore)
		g.Expect(sub.CatchUp(t.Context())).To(HaveField("Version", uint64(100)))

		server.version.Store(50)
		_, err := sub.CatchUp(t.Context())
		g.Expect(err).To(And(MatchError(ErrNoAnswer), MatchError(ContainSubstring("catching up with Pod"))))
	})
}

func TestEventsAfterAnOldReplaceRequestAreLateToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, server := NewWithT(t), &fakeServer{hasPod: true}
		server.watch = func(_ context.Context, n int64, events io.Writer) {
			if n > 1 {
				sendEvent(events, "MODIFIED", 101)
				sendEvent(events, "MODIFIED", 102)
			}
		}
		var last Event
		sub := syncedSubscription(t, server.connect(t, 100), func(e Event) { last = e })
		time.Sleep(time.Second)

		happened := time.Now()
		server.version.Store(102)
		sub.stream.feed.(*reflector).requestReplacement(versionReading{"101", happened.Add(-time.Second)})
		g.Expect(sub.loop.Wait(t.Context(), func() bool { return last.New == "102" })).To(Succeed())
		g.Expect(last.At.Add(-last.Late)).To(BeTemporally("<", happened))
	})
}

func TestStoppingAWatchIsNoBlindSpell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := new(fakeServer).connect(t, 1)
		sub := syncedSubscription(t, h, ignore)
		h.Close()
		NewWithT(t).Expect(sub.stream.openSpell()).To(BeEmpty())
	})
}

// Two servers stand behind one address. Lists reach the one at version 100, and watches reach one that lags.
func TestABookmarkProvesNothingBeyondItsOwnVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		var watched atomic.Int64
		watched.Store(20)
		server := &fakeServer{watch: func(ctx context.Context, _ int64, events io.Writer) {
			sendBookmark(ctx, events, watched.Load)
		}}
		sub := syncedSubscription(t, server.connect(t, 10), ignore)

		server.version.Store(100)
		mark, err := sub.CatchUp(t.Context())
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(sub.Prove(t.Context(), mark)).To(MatchError(ContainSubstring("catching up with Pod")))
		watched.Store(100)
		g.Expect(sub.Prove(t.Context(), mark)).To(Succeed())
	})
}
