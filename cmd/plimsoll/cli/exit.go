package cli

import (
	"context"
	"errors"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

const (
	exitPass         = 0
	exitFail         = 1
	exitUsage        = 2
	exitInconclusive = 3
)

// exitError ends a command with a given code. With no cause, nothing is printed.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Unwrap() error { return e.cause }

func (e exitError) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

// exitWith makes a command end with code, after printing cause if there is one.
func exitWith(code int, cause error) error {
	if code == exitPass && cause == nil {
		return nil
	}
	return exitError{code, cause}
}

// exitFor makes a command end, silently, with the code of a verdict.
func exitFor(verdict reports.Verdict) error {
	switch verdict {
	case reports.Pass:
		return nil
	case reports.Fail:
		return exitWith(exitFail, nil)
	default:
		return exitWith(exitInconclusive, nil)
	}
}

// exitForRun is [exitFor] for one run, which may have ended with an error or been interrupted.
func exitForRun(ctx context.Context, report *reports.Report, err error) error {
	switch {
	case report == nil:
		return err
	case err != nil || ctx.Err() != nil:
		return exitForCutShort([]reports.Verdict{report.Verdict}, err)
	}
	return exitFor(report.Verdict)
}

// exitForCutShort ends a command whose runs an error or an interruption has stopped.
// Once there is a verdict, the code for bad usage is given only for a warning under --strict-warnings.
func exitForCutShort(verdicts []reports.Verdict, err error) error {
	switch {
	case len(verdicts) == 0:
		return err
	case reports.Worst(verdicts...) == reports.Fail:
		return exitWith(exitFail, err)
	case errors.Is(err, scenarios.ErrWarned):
		return exitWith(exitUsage, err)
	default:
		return exitWith(exitInconclusive, err)
	}
}

// exitCodeOf takes a plain error for bad usage or input, unless it says that a cluster could not be had.
func exitCodeOf(err error) int {
	if exit, ok := errs.As[exitError](err); ok {
		return exit.code
	}
	switch {
	case err == nil:
		return exitPass
	case errors.Is(err, clusters.ErrUnavailable), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return exitInconclusive
	default:
		return exitUsage
	}
}
