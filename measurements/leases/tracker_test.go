package leases

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

// fleet plays leases that are renewed in turn, every ten seconds.
type fleet struct {
	tracker tracker
	objects []framework.Object[term]
	now     time.Time
	turn    int
}

func newFleet(size int) *fleet {
	f := &fleet{tracker: tracker{leases: map[types.NamespacedName]*lease{}}, now: time.Unix(1e9, 0)}
	for i := range size {
		name := fmt.Sprintf("server-%d", i)
		f.objects = append(f.objects, framework.Object[term]{Namespace: "ns", Name: name, Value: term{holder: name, duration: 40 * second, stamped: true, timed: true}})
	}
	for range size {
		f.renewNext()
	}
	f.tracker.resume(instantOf(f.now))
	return f
}

func (f *fleet) renewNext() *framework.Object[term] {
	f.now = f.now.Add(10 * time.Second / time.Duration(len(f.objects)))
	object := &f.objects[f.turn%len(f.objects)]
	f.turn++
	object.Value.renewed = instantOf(f.now)
	f.tracker.apply(fold.Change[term]{Old: object, New: object, When: fold.Moment{At: f.now}})
	return object
}

func BenchmarkLedger(b *testing.B) {
	for _, size := range []int{1_000, 10_000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			f := newFleet(size)
			b.ReportAllocs()
			for b.Loop() {
				f.renewNext()
			}
			if got := f.tracker.fewest; got != size {
				b.Fatalf("valid.min is %d", got)
			}
		})
	}
}

func TestChurnLeavesNothingBehind(t *testing.T) {
	f := newFleet(10)
	for i := range 20_000 {
		object := f.renewNext()
		f.tracker.apply(fold.Change[term]{Old: object, When: fold.Moment{At: f.now}})
		object.Name = fmt.Sprint("successor-", i)
	}
	g := &f.tracker
	if kept := len(g.leases) + len(g.valid.slots) + len(g.overdue.slots) + len(g.lapses); kept != 0 || g.count != [states]int{} {
		t.Errorf("after every lease was deleted, %d records remain and the counts are %v", kept, g.count)
	}
}
