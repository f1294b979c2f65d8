// Package workers has the pods of an Indexed Job send a run's load.
//
// The run works out each worker's [steps.Share] of a step, grants the rights for it, and claims the names that it will create.
// A worker sends the share with the steps' own code, and reports all that this would have told the run in its own process.
package workers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

const (
	// protocol changes whenever the meaning of a message does.
	protocol = 2
	// silence is how long either side does without the other while there is work.
	silence = time.Minute
)

// Namespace holds a run's workers and their messages, and nothing else.
func Namespace(runID string) string { return "plimsoll-workers-" + runID }

// order is a message to a worker. A deal's first has the Share.
type order struct {
	Deal  int
	Share *steps.Share `json:",omitempty"`
	Needs []steps.Need `json:",omitempty"`
	// Access is set if the load goes to another cluster than the worker's own.
	Access      *access `json:",omitempty"`
	Start, Stop bool
}

type access struct {
	Host, ServerName, Token string
	CA                      []byte
	Insecure                bool
}

// report is a message from a worker. Its first has only the Protocol.
type report struct {
	Protocol int
	Deal     int
	evidence

	Ready, Done bool
	// Refusal says why the share could not start.
	Refusal  *failure
	Outcomes []outcome
}

// evidence is what a share has done since its last report.
type evidence struct {
	Batch          sent.Batch
	Paces          []sent.Pace
	Creates        []create
	Writes         []write
	Logs, Warnings []string
}

// create is a claim on a name or, with no Kind, the end of one.
type create struct {
	steps.Place
	UID types.UID `json:",omitempty"`
}

type write struct {
	steps.Place
	ResourceVersion string
	Labels          map[string]string
}

type outcome struct {
	steps.Outcome
	Failure *failure
}

// failure is an error, with what decides its step's verdict.
type failure struct {
	Text                              string
	NoAnswer, Inconclusive, Cancelled bool
}

// failureOf names the worker, as any counts in the error are its own.
func (w Worker) failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	judged, _ := errs.As[steps.Judged](err)
	return &failure{
		Text:     fmt.Sprintf("worker %d: %v", w.Index, err),
		NoAnswer: errors.Is(err, objects.ErrNoAnswer), Inconclusive: objects.Denied(err) || judged.Verdict == reports.Inconclusive, Cancelled: errors.Is(err, context.Canceled),
	}
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Is(target error) bool {
	return f.NoAnswer && target == objects.ErrNoAnswer || f.Cancelled && target == context.Canceled
}

func (f *failure) err() error {
	switch {
	case f == nil:
		return nil
	case f.Inconclusive:
		return inconclusive(f)
	}
	return f
}

// inconclusive marks trouble with the workers, which says nothing about the cluster.
func inconclusive(err error) error { return steps.Judged{Verdict: reports.Inconclusive, Err: err} }
