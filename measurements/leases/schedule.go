package leases

import "container/heap"

// schedule yields leases in the order of their expiry. It files them by whole second, and
// sorts a second only once that has come. A lease that is renewed in time is thus never
// sorted, and costs the same however many there are. The zero value is ready.
type schedule struct {
	bySecond map[instant]*slot
	slots    slotHeap
	size     int
}

// slot holds the leases that expire within one second.
type slot struct {
	start  instant
	leases leaseHeap
	sorted bool
	index  int
}

func (s *schedule) add(l *lease) {
	start := l.expiry - (l.expiry%second+second)%second
	in := s.bySecond[start]
	if in == nil {
		if s.bySecond == nil {
			s.bySecond = map[instant]*slot{}
		}
		in = &slot{start: start}
		s.bySecond[start] = in
		heap.Push(&s.slots, in)
	}
	if in.sorted {
		heap.Push(&in.leases, l)
	} else {
		in.leases.Push(l)
	}
	l.slot = in
	s.size++
}

func (s *schedule) remove(l *lease) {
	in := l.slot
	if in.sorted {
		heap.Remove(&in.leases, l.index)
	} else {
		in.leases.Swap(l.index, len(in.leases)-1)
		in.leases.Pop()
	}
	if len(in.leases) == 0 {
		delete(s.bySecond, in.start)
		heap.Remove(&s.slots, in.index)
	}
	l.slot = nil
	s.size--
}

// next returns a time before which no lease expires, unless the schedule is empty.
func (s *schedule) next() (instant, bool) {
	switch {
	case s.size == 0:
		return 0, false
	case s.slots[0].sorted:
		return s.slots[0].leases[0].expiry, true
	default:
		return s.slots[0].start, true
	}
}

// takeDue removes and returns the first lease that has expired by now, if there is one.
func (s *schedule) takeDue(now instant) *lease {
	if s.size == 0 || s.slots[0].start > now {
		return nil
	}
	first := s.slots[0]
	if !first.sorted {
		heap.Init(&first.leases)
		first.sorted = true
	}
	l := first.leases[0]
	if l.expiry > now {
		return nil
	}
	s.remove(l)
	return l
}

type leaseHeap []*lease

func (h *leaseHeap) Len() int           { return len(*h) }
func (h *leaseHeap) Less(i, j int) bool { return (*h)[i].expiry < (*h)[j].expiry }
func (h *leaseHeap) Pop() any           { return popLast(h) }

func (h *leaseHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (h *leaseHeap) Push(x any) {
	x.(*lease).index = len(*h)
	*h = append(*h, x.(*lease))
}

type slotHeap []*slot

func (h *slotHeap) Len() int           { return len(*h) }
func (h *slotHeap) Less(i, j int) bool { return (*h)[i].start < (*h)[j].start }
func (h *slotHeap) Pop() any           { return popLast(h) }

func (h *slotHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (h *slotHeap) Push(x any) {
	x.(*slot).index = len(*h)
	*h = append(*h, x.(*slot))
}

func popLast[S ~[]*T, T any](s *S) *T {
	n := len(*s) - 1
	last := (*s)[n]
	(*s)[n], *s = nil, (*s)[:n]
	return last
}
