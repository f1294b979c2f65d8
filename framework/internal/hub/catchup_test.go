package hub

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func podKey() Key {
	return Key{View: &View{
		New:  func() runtime.Object { return &corev1.Pod{} },
		Slim: func(object runtime.Object, _ Identity) any { return object.(*corev1.Pod).ResourceVersion },
	}}
}

func manualStream(t *testing.T, handle func(Event)) (*Loop, *Subscription) {
	h := NewManual(NewJournal(nil), func(*Stream) Feed { return idleFeed{} }, func(*Loop) {})
	t.Cleanup(h.Close)
	loop := h.NewLoop()
	return loop, h.Subscribe(loop, podKey(), handle)
}

func TestARefusalThatPassesStillFailsTheWaitThatItEnded(t *testing.T) {
	_, sub := manualStream(t, func(Event) {})
	s, refusal := sub.stream, errors.New("forbidden")
	err := s.await(t.Context(), func() bool { return false }, 0, func() {
		s.Refuse(refusal)
		s.Ready(true)
	})
	NewWithT(t).Expect(err).To(MatchError(refusal))
}

func TestKindThatAppearedInABlindSpellLostItsHistory(t *testing.T) {
	loop, sub := manualStream(t, func(Event) {})
	s, since := sub.stream, time.Now()
	s.Replace(nil, "", since)
	s.Ready(false)
	s.BeginSpell(Resume, since)
	s.Replace(nil, "7", since)
	loop.Do(func() {})
	NewWithT(t).Expect(sub.Health().Spells).To(ConsistOf(HaveField("Lossy", true)))
}

func TestUpdateWithNoVersionIsNotTakenForARepeat(t *testing.T) {
	var seen []any
	loop, sub := manualStream(t, func(e Event) { seen = append(seen, e.New) })
	sub.stream.Put(Record{Value: "first"}, time.Now(), time.Time{})
	sub.stream.Put(Record{Value: "second"}, time.Now(), time.Time{})
	loop.Do(func() {})
	NewWithT(t).Expect(seen).To(HaveExactElements("first", "second"))
}

// An overloaded server ends a short watch on time, with events still unsent.
func TestEmptyWatchesNeverSkipABacklog(t *testing.T) {
	g := NewWithT(t)
	_, sub := manualStream(t, func(Event) {})
	s := sub.stream
	s.Replace(nil, "10", time.Now())
	s.Ready(true)
	s.BeginSpell(Resume, time.Now())
	r := &reflector{stream: s, resourceVersion: "10", backlogEnd: "99", backlogDone: make(chan struct{})}
	for range emptyWatchesForProof {
		g.Expect(s.openSpell()).To(HaveLen(1))
		r.endedOnTime("10", time.Now())
		g.Expect(r.resourceVersion).To(Equal("10"))
		g.Expect(s.passed(99)).To(BeFalse())
	}
	g.Expect(s.openSpell()).To(BeEmpty())
}

func TestATimerFiresBeforeAnEntryThatIsStampedAfterIt(t *testing.T) {
	var order []any
	loop, sub := manualStream(t, func(e Event) { order = append(order, e.New) })
	now := loop.hub.Now()
	loop.At(now.Add(time.Hour), func() { order = append(order, loop.Now().Sub(now)) })
	sub.stream.Put(Record{Value: "before"}, now, time.Time{})
	sub.stream.Put(Record{Value: "after"}, now.Add(2*time.Hour), time.Time{})
	loop.Do(func() {})
	NewWithT(t).Expect(order).To(HaveExactElements("before", time.Hour, "after"))
}
