package pacing

// Hand is one of several processes that take a load's turns in rotation. The zero value takes them all.
type Hand struct{ Index, Of int }

// Count is how many of n turns the hand takes.
func (h Hand) Count(n int) int {
	if h.Index >= min(n, h.stride()) {
		return 0
	}
	return (n-1-h.Index)/h.stride() + 1
}

// After is the hand's place in a rotation that has already dealt n turns.
func (h Hand) After(n int) Hand {
	h.Index = (h.Index + h.stride() - n%h.stride()) % h.stride()
	return h
}

// Among leaves out the hands past the first n.
func (h Hand) Among(n int) Hand {
	h.Of = min(h.Of, n)
	return h
}

func (h Hand) stride() int { return max(h.Of, 1) }

// turn is the number of the hand's i-th turn among all.
func (h Hand) turn(i int) int { return h.Index + i*h.stride() }

// Dealt returns one hand's part of the pace. All hands together keep its times and its limit on parallel actions.
// A bucket is not divided here, as phases share it.
func (p Pace) Dealt(h Hand) Pace {
	if p.inFlight > 0 && !p.open {
		h = h.Among(p.inFlight)
		p.inFlight = h.Count(p.inFlight)
	}
	if p.hand = h; p.bucket == nil {
		p.asked /= float64(h.stride())
	}
	return p
}

// Count is how many of n actions the pace starts.
func (p Pace) Count(n int) int { return p.hand.Count(n) }

// Index is that of the i-th action that the pace starts.
func (p Pace) Index(i int) int {
	if p.order != nil {
		return p.order[p.hand.turn(i)]
	}
	return p.hand.turn(i)
}
