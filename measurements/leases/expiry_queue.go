package leases

import (
	"cmp"
	"container/heap"
	"slices"
)

// expiryQueue yields leases in the order of their expiry. It files them by whole second, and
// sorts a second only once that has come. A lease that is renewed in time is thus never
// sorted, and costs the same however many there are. The zero value is ready.
type expiryQueue struct {
	// slots are in order, and none is empty.
	slots []*slot
}

// slot holds the leases that expire within one second. Once it is sorted they are a heap.
type slot struct {
	start  instant
	leases []*lease
	sorted bool
}

func (s *expiryQueue) find(start instant) (at int, found bool) {
	return slices.BinarySearchFunc(s.slots, start, func(in *slot, start instant) int { return cmp.Compare(in.start, start) })
}

func (s *expiryQueue) add(l *lease) {
	start := l.expiry - (l.expiry%second+second)%second // rounds down, also before 1970
	at, found := s.find(start)
	if !found {
		s.slots = slices.Insert(s.slots, at, &slot{start: start})
	}
	l.slot = s.slots[at]
	if l.slot.sorted {
		heap.Push(l.slot, l)
	} else {
		l.slot.Push(l)
	}
}

func (s *expiryQueue) remove(l *lease) {
	in := l.slot
	if in.sorted {
		heap.Remove(in, l.index)
	} else {
		in.Swap(l.index, in.Len()-1)
		in.Pop()
	}
	l.slot = nil
	if in.Len() == 0 {
		at, _ := s.find(in.start)
		s.slots = slices.Delete(s.slots, at, at+1)
	}
}

// next returns a time before which no lease expires, unless the schedule is empty.
func (s *expiryQueue) next() (instant, bool) {
	switch {
	case len(s.slots) == 0:
		return 0, false
	case s.slots[0].sorted:
		return s.slots[0].leases[0].expiry, true
	default:
		return s.slots[0].start, true
	}
}

// takeDue removes and returns the first lease that has expired by now, if there is one.
func (s *expiryQueue) takeDue(now instant) *lease {
	if len(s.slots) == 0 || s.slots[0].start > now {
		return nil
	}
	first := s.slots[0]
	if !first.sorted {
		heap.Init(first)
		first.sorted = true
	}
	l := first.leases[0]
	if l.expiry > now {
		return nil
	}
	s.remove(l)
	return l
}

func (s *slot) Len() int           { return len(s.leases) }
func (s *slot) Less(i, j int) bool { return s.leases[i].expiry < s.leases[j].expiry }

func (s *slot) Swap(i, j int) {
	s.leases[i], s.leases[j] = s.leases[j], s.leases[i]
	s.leases[i].index, s.leases[j].index = i, j
}

func (s *slot) Push(l any) {
	l.(*lease).index = len(s.leases)
	s.leases = append(s.leases, l.(*lease))
}

func (s *slot) Pop() any {
	n := len(s.leases) - 1
	last := s.leases[n]
	s.leases[n] = nil
	s.leases = s.leases[:n]
	return last
}
