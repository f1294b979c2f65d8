// Package sent has the messages in which a run tells its measurements about its own requests.
package sent

import (
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
)

// The topics of the acts.
const (
	Requests fold.Topic[Request] = "request"
	Paces    fold.Topic[Pace]    = "pace"
)

// NoReply stands in place of an HTTP status.
const NoReply = 0

// Request is announced when it has ended, and once before that if it is slow.
type Request struct {
	Verb     string `json:"verb"`
	Resource string `json:"resource"`
	// Slow numbers a request that is announced twice. It is Pending the first time.
	Slow    uint64 `json:"slow,omitempty"`
	Pending bool   `json:"pending,omitempty"`
	// Latency runs from the planned send, and Service from the first real one.
	Latency time.Duration `json:"latency"`
	Service time.Duration `json:"service"`
	// Starved says that the run itself was short of CPU, so that neither time is surely the server's.
	Starved bool `json:"starved,omitempty"`
	// CatchUp is the part of Latency for which the run held the request back, so as not to make up for a delay in a burst.
	CatchUp time.Duration `json:"catchUp,omitempty"`
	// Errors has the status of each attempt that failed.
	Errors  []int `json:"errors,omitempty"`
	Retries int   `json:"retries,omitempty"`
	// Bytes is the size of a read's reply.
	Bytes int64 `json:"bytes,omitempty"`
	// Batch, if set, makes the act stand for many requests of a worker. The other fields are then empty.
	Batch *Batch `json:"batch,omitempty"`
}

// BatchEvery is how often a worker reports its requests.
const BatchEvery = time.Second

// Batch is what a worker has sent for one step since its last batch.
type Batch struct {
	// Source numbers the worker's share of the step.
	Source uint64 `json:"source"`
	Ended  Tally  `json:"ended"`
	// Pending has all the slow requests that are under way, with their times so far.
	Pending []Request `json:"pending,omitempty"`
	// Last says that the share has ended, and Lost that the rest of it will never be known.
	Last bool `json:"last,omitempty"`
	Lost bool `json:"lost,omitempty"`
}

// Pace is how a phase, or a requests or churn step, has kept to its schedule so far. It replaces the earlier Pace of the same Load.
type Pace struct {
	Load uint64 `json:"load"`
	Step string `json:"step"`
	// Requests have ended within Elapsed, which runs from the load's start to this act.
	Requests int           `json:"requests"`
	Elapsed  time.Duration `json:"elapsed"`
	// Achieved is the rate reached as a share of the rate asked for, if Scheduled.
	Scheduled bool    `json:"scheduled,omitempty"`
	Achieved  float64 `json:"achieved"`
	// Behind says that the load lags by more than a busy machine's timers do. Starved says that the run itself is the cause.
	Behind  bool `json:"behind,omitempty"`
	Starved bool `json:"starved,omitempty"`
	// Unsent counts the actions that were given up.
	Unsent int `json:"unsent,omitempty"`
}

// leastAchieved is the share of its rate that a load which has fallen behind must still reach.
const leastAchieved = 0.95

// MissedRate reports whether the load is behind its schedule by more than 5% of its rate.
func (p Pace) MissedRate() bool { return p.Behind && p.Achieved < leastAchieved }
