package sent

import (
	"cmp"
	"strings"
	"time"
)

// Tally sums up requests that have ended, in bounded memory. The zero value is ready.
type Tally struct {
	Kinds map[Kind]*Timings `json:"kinds,omitempty"`
	// Errors counts failed attempts by their status.
	Errors   map[int]int `json:"errors,omitempty"`
	Requests int         `json:"requests,omitempty"`
	Retries  int         `json:"retries,omitempty"`
	Starved  int         `json:"starved,omitempty"`
	CaughtUp int         `json:"caughtUp,omitempty"`
	Bytes    int64       `json:"bytes,omitempty"`
}

// Kind is a resource and a verb.
type Kind struct{ Resource, Verb string }

// Kind is what the request is counted under.
func (r Request) Kind() Kind { return Kind{r.Resource, r.Verb} }

// Compare orders by resource, and then by verb.
func (k Kind) Compare(other Kind) int {
	return cmp.Or(cmp.Compare(k.Resource, other.Resource), cmp.Compare(k.Verb, other.Verb))
}

// MarshalText lets a kind be a key in JSON.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.Resource + " " + k.Verb), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (k *Kind) UnmarshalText(text []byte) error {
	k.Resource, k.Verb, _ = strings.Cut(string(text), " ")
	return nil
}

// Of returns the timings of a kind, which it adds if they are new.
func (t *Tally) Of(kind Kind) *Timings {
	if t.Kinds[kind] == nil {
		if t.Kinds == nil {
			t.Kinds = map[Kind]*Timings{}
		}
		t.Kinds[kind] = &Timings{}
	}
	return t.Kinds[kind]
}

// CountErrors adds n failed attempts of one status.
func (t *Tally) CountErrors(code, n int) {
	if t.Errors == nil {
		t.Errors = map[int]int{}
	}
	t.Errors[code] += n
}

// Add counts a request that has ended.
func (t *Tally) Add(r Request) {
	t.Of(r.Kind()).Add(r, 0)
	for _, code := range r.Errors {
		t.CountErrors(code, 1)
	}
	t.Requests++
	t.Retries += r.Retries
	t.Bytes += r.Bytes
	if r.Starved {
		t.Starved++
	} else if r.CatchUp > 0 {
		t.CaughtUp++
	}
}

// Merge has the same effect as adding each of the other's requests.
func (t *Tally) Merge(other *Tally) {
	for kind, timings := range other.Kinds {
		t.Of(kind).Latency.Merge(&timings.Latency)
		t.Of(kind).Service.Merge(&timings.Service)
	}
	for code, n := range other.Errors {
		t.CountErrors(code, n)
	}
	t.Requests += other.Requests
	t.Retries += other.Retries
	t.Starved += other.Starved
	t.CaughtUp += other.CaughtUp
	t.Bytes += other.Bytes
}

// Timings are those of one [Kind].
type Timings struct {
	Latency Spread `json:"latency"`
	Service Spread `json:"service"`
}

// Add counts a request. For one that is still under way, more is the time since it was announced.
func (t *Timings) Add(r Request, more time.Duration) {
	latency, service := r.Latency+more, r.Service+more
	t.Latency.Seen.Add(latency)
	t.Service.Seen.Add(service)
	if r.Starved {
		t.Latency.Sure.Add(0)
		t.Service.Sure.Add(0)
		return
	}
	t.Latency.Sure.Add(latency - r.CatchUp)
	t.Service.Sure.Add(service)
}

// Spread holds two bounds on each duration. Seen is the time as measured, and Sure is the part that is surely the server's.
type Spread struct {
	Seen Histogram `json:"seen"`
	Sure Histogram `json:"sure"`
}

// Merge adds all that another has counted.
func (s *Spread) Merge(other *Spread) {
	s.Seen.Merge(&other.Seen)
	s.Sure.Merge(&other.Sure)
}
