package fold

import "time"

// Moment is when something was seen to happen. It truly happened up to Late before that.
type Moment struct {
	At   time.Time
	Late time.Duration
}

// IsZero reports whether the moment has not come.
func (m Moment) IsZero() bool { return m.At.IsZero() }

// NotBefore is the first time at which it may have happened.
func (m Moment) NotBefore() time.Time { return m.At.Add(-m.Late) }

// Since returns the time from an earlier moment to this one.
func (m Moment) Since(from Moment) Span {
	seen := max(m.At.Sub(from.At), 0)
	return Span{Seen: seen, Least: max(seen-m.Late, 0), Most: seen + from.Late}
}

// Span is a length of time as it was seen, and the least and the most that it may truly be.
type Span struct{ Seen, Least, Most time.Duration }
