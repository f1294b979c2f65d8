package reactions

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/reports"
)

// lateAllowance is how late a reaction may be sent, and onTime how many in a thousand must be.
const (
	lateAllowance = 2 * time.Second
	onTime        = 950
)

// gapAllowance is how long the watch may lose events. A gap counts from when a quiet watch was last checked, up to 5 s before it broke.
const gapAllowance = 10 * time.Second

// Result is how a reactor's work went.
type Result struct {
	// Acted counts the writes that the server took. Unchanged counts those of them that left the object as it was.
	Acted, Unchanged int
	// CalledOff counts the reactions whose object went, or whose condition turned false, before the write.
	CalledOff int
	// NotDue counts the reactions that still waited for their delay at the end.
	NotDue int
	// Failed counts the writes that the server refused, or did not answer.
	Failed int

	// seen counts the objects. foreign and passedOver count those that were not to be touched, and not in the share.
	seen, foreign, passedOver int
	// lateness runs from when a reaction was due to when it was sent, or to the end if it never was.
	// latency runs to the server's reply.
	lateness, latency sent.Histogram
	// longestGap is the longest time in which the watch lost events.
	longestGap time.Duration
	// These are the first of their kinds. doubt says that a reaction may be missing.
	failure, doubt, absence error
}

// LatencyP99 is the 99th percentile of the time from when a reaction was due to when the server had taken it.
func (r *Result) LatencyP99() time.Duration { return r.latency.At(sent.Rank(990, r.latency.Len())) }

// Allowance is what a run excuses.
type Allowance struct {
	// Failures is how many writes may fail.
	Failures int
	// Outage is the longest time for which the run itself stopped the API server.
	Outage time.Duration
}

// Shortfall says why the reactor cannot be taken to have done what its spec says, or returns nil.
func (r *Result) Shortfall(allowed Allowance) error {
	late := r.lateness.At(sent.Rank(onTime, r.lateness.Len()))
	switch {
	case r.Failed > allowed.Failures, r.Failed > 0 && r.Acted == 0:
		return fmt.Errorf("%d of %d writes failed, first: %w", r.Failed, r.Failed+r.Acted, r.failure)
	case r.doubt != nil:
		return r.doubt
	case late > lateAllowance+allowed.Outage:
		return fmt.Errorf("it fell behind: one reaction in 20 was %s late or more", reports.Seconds.Format(late.Seconds()))
	case r.longestGap > gapAllowance+allowed.Outage:
		return fmt.Errorf("its watch lost the events of %s, in which when may have been true", reports.Seconds.Format(r.longestGap.Seconds()))
	case r.Acted == 0:
		return errors.New("it never acted: " + r.whyIdle())
	case r.Acted == r.Unchanged:
		return fmt.Errorf("none of its %d writes changed anything", r.Acted)
	}
	return nil
}

func (r *Result) whyIdle() string {
	switch {
	case r.NotDue > 0:
		return fmt.Sprintf("%d reactions were not yet due at the end", r.NotDue)
	case r.CalledOff > 0:
		return fmt.Sprintf("%d times, when turned false again or the object went before the write", r.CalledOff)
	case r.passedOver > 0:
		return fmt.Sprintf("its share took none of %d objects", r.passedOver)
	case r.foreign > 0:
		return fmt.Sprintf("when was true only of %d objects that are not the run's", r.foreign)
	case r.seen == 0:
		return "it saw no such object"
	case r.absence != nil:
		return fmt.Sprintf("when was true of none of %d objects (%v)", r.seen, r.absence)
	}
	return fmt.Sprintf("when was true of none of %d objects", r.seen)
}

func (r *Result) noteDoubt(err error) { r.doubt = cmp.Or(r.doubt, err) }
