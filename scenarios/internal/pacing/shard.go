package pacing

// Shard is one of several processes that take a load's turns in rotation. The zero value takes every turn.
type Shard struct{ Index, Of int }

// Count returns how many of n turns the shard takes.
func (s Shard) Count(n int) int {
	if s.Index >= min(n, s.stride()) {
		return 0
	}
	return (n-1-s.Index)/s.stride() + 1
}

// After returns the shard's place in a rotation in which n turns have been taken already.
func (s Shard) After(n int) Shard {
	s.Index = (s.Index + s.stride() - n%s.stride()) % s.stride()
	return s
}

// Among returns the shard's place in a rotation of only the first n shards.
func (s Shard) Among(n int) Shard {
	s.Of = min(s.Of, n)
	return s
}

func (s Shard) stride() int { return max(s.Of, 1) }

// turn returns the number, among the turns of all shards, of this shard's i-th turn.
func (s Shard) turn(i int) int { return s.Index + i*s.stride() }

// ForShard returns one shard's part of the pace. Together, the shards keep the pace's times and its limit on parallel actions.
// A token bucket is not divided here, because several phases share it.
func (p Pace) ForShard(shard Shard) Pace {
	if p.inFlight > 0 && !p.open {
		shard = shard.Among(p.inFlight)
		p.inFlight = shard.Count(p.inFlight)
	}
	p.shard = shard
	if p.bucket == nil {
		p.asked /= float64(shard.stride())
	}
	return p
}

// Count returns how many of n actions the pace starts.
func (p Pace) Count(n int) int { return p.shard.Count(n) }

// Index returns the index of the i-th action that the pace starts.
func (p Pace) Index(i int) int {
	if p.order != nil {
		return p.order[p.shard.turn(i)]
	}
	return p.shard.turn(i)
}
