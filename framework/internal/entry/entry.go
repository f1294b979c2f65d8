// Package entry is the recorded form of what a fold is told, beside the events of its watches.
//
// The JSON names and the kinds are part of the recording's format.
package entry

import (
	"errors"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
)

// Kind says what happened to the fold.
type Kind string

const (
	// Start attaches the fold, and Started ends the wait for its initial state.
	Start   Kind = "start"
	Started Kind = "started"
	// Refresh makes a poll read now, and Reply is the answer to a request.
	Refresh Kind = "refresh"
	Reply   Kind = "reply"
	// Begin begins a gather or an action. Look hands it a catch-up, Result has it judged, and End ends it.
	Begin  Kind = "begin"
	Look   Kind = "look"
	Result Kind = "result"
	End    Kind = "end"
	// Close ends the measurement.
	Close Kind = "close"
	// Code ran Go code of the caller's, which a replay does not have.
	Code Kind = "code"
)

// Entry is one thing that a fold was told.
type Entry struct {
	Kind Kind `json:"Turn"`
	// Number is that of a gather, a source or a request.
	Number int `json:",omitempty"`

	Method, Identifier, Cluster, Action string   `json:",omitempty"`
	Params                              *string  `json:",omitempty"`
	Expect                              []string `json:",omitempty"`
	// These are terms of the gather and of the judge. The first release recorded none of them.
	KeptRules                               []string `json:",omitempty"`
	EmptyWaitPasses                         *bool    `json:",omitempty"`
	JustStarted, WroteAwaitedKind, LoadLost bool     `json:",omitempty"`

	// CatchUps are by the number of the source.
	CatchUps           map[int]CatchUp `json:"Proofs,omitempty"`
	LastTry, OutOfTime bool            `json:",omitempty"`
	// Early marks a look that is only for a stage's AfterCatchUp.
	Early bool `json:",omitempty"`
	Value any  `json:",omitempty"`
	// Failure is why a request failed, a wait was cut short, or a history was not proved.
	Failure *Failure `json:"Err,omitempty"`
}

// CatchUp is how the wait for one source came out.
type CatchUp struct {
	Began   time.Time
	Version uint64   `json:",omitempty"`
	Failure *Failure `json:"Err,omitempty"`
	// NoNamespace says that the namespace of a watch was not found.
	NoNamespace bool `json:",omitempty"`
}

// Failure is an error as it is recorded.
type Failure struct {
	Text string
	// Transient stands for hub.ErrNoAnswer.
	Transient bool `json:",omitempty"`
}

// NewFailure returns the recorded form of an error, or nil for none.
func NewFailure(redactor *redact.Redactor, err error) *Failure {
	if err == nil {
		return nil
	}
	return &Failure{Text: redactor.Text(err.Error()), Transient: errors.Is(err, hub.ErrNoAnswer)}
}

// Err returns the error that the failure stands for. A nil failure gives nil.
func (f *Failure) Err() error {
	if f == nil {
		return nil
	}
	return recordedError{*f}
}

type recordedError struct{ Failure }

func (e recordedError) Error() string { return e.Text }

func (e recordedError) Is(target error) bool { return e.Transient && target == hub.ErrNoAnswer }

// EncodeExpect returns the recorded form of expectations.
func EncodeExpect(expect []reports.Expectation) []string {
	var lines []string
	for _, e := range expect {
		lines = append(lines, e.String())
	}
	return lines
}

// DecodeExpect returns the entry's expectations.
func (e Entry) DecodeExpect() ([]reports.Expectation, error) {
	var expect []reports.Expectation
	for _, line := range e.Expect {
		parsed, err := reports.ParseExpectation(line)
		if err != nil {
			return nil, err
		}
		expect = append(expect, parsed)
	}
	return expect, nil
}
