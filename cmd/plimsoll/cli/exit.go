package cli

import (
	"context"
	"errors"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/reports"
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
