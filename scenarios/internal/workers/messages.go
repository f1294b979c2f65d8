// Package workers has the pods of an Indexed Job send a run's load.
//
// The run works out each worker's [steps.Share] of a step, grants the rights for it, and claims the names that it will create.
// A worker sends the share with the steps' own code, and reports all that this code would have told the run in the run's own process.
// [Coordinator] is the run's side, and [Worker] the pod's. They exchange messages through Secrets.
package workers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

const (
	// protocol changes whenever the meaning of a message does.
	protocol = 2
	// maxSilence is how long either side goes on without hearing from the other while there is work.
	maxSilence = time.Minute
	// anyOutage is a retry time that outlasts any outage, which may be a fault that the scenario plants. The context ends the retries.
	anyOutage = 365 * 24 * time.Hour
)

// Namespace holds a run's workers and their messages, and nothing else.
func Namespace(runID string) string { return "plimsoll-workers-" + runID }

// order is a message to a worker. An assignment's first order has the Share, and a later one is a Start or a Stop.
type order struct {
	Assignment  int
	Share       *steps.Share       `json:",omitempty"`
	Permissions []steps.Permission `json:",omitempty"`
	// Access is set if the load goes to another cluster than the worker's own.
	Access      *access `json:",omitempty"`
	Start, Stop bool
}

// access is how a worker reaches another cluster.
type access struct {
	Host, ServerName, Token string
	CA                      []byte
	Insecure                bool
}

func (a *access) config() *rest.Config {
	tls := rest.TLSClientConfig{CAData: a.CA, ServerName: a.ServerName, Insecure: a.Insecure}
	return &rest.Config{Host: a.Host, BearerToken: a.Token, TLSClientConfig: tls}
}

// report is a message from a worker. A worker's first report has only the Protocol.
type report struct {
	Protocol   int
	Assignment int
	evidence

	// Ready says that the share can start, and Done that it has ended.
	Ready, Done bool
	// Refusal says why the share could not start.
	Refusal *failure
	Results []loadResult
}

// evidence is what a share has done since its last report.
type evidence struct {
	Batch          sent.Batch
	Paces          []sent.Pace
	Creates        []create
	Writes         []write
	Logs, Warnings []string
}

// create is a claim on a name. With no Kind, it settles an earlier claim.
type create struct {
	steps.ObjectRef
	UID types.UID `json:",omitempty"`
}

type write struct {
	steps.ObjectRef
	ResourceVersion string
	Labels          map[string]string
}

// loadResult is a result with its error in a form that can be sent.
type loadResult struct {
	steps.LoadResult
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
	withVerdict, _ := errs.As[steps.VerdictError](err)
	return &failure{
		Text:         fmt.Sprintf("worker %d: %v", w.Index, err),
		NoAnswer:     errors.Is(err, kube.ErrNoAnswer),
		Inconclusive: kube.Denied(err) || withVerdict.Verdict == reports.Inconclusive,
		Cancelled:    errors.Is(err, context.Canceled),
	}
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Is(target error) bool {
	return f.NoAnswer && target == kube.ErrNoAnswer || f.Cancelled && target == context.Canceled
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
func inconclusive(err error) error {
	return steps.VerdictError{Verdict: reports.Inconclusive, Err: err}
}
