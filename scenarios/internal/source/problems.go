package source

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

const (
	maxProblems = 20
	maxWarnings = 100
)

// Position is a place in a user's file.
type Position = userfile.Position

// Problems collects what is wrong with a scenario, so that all of it is reported together.
type Problems struct {
	// Strict makes an error of each doubt: a slip that ClusterLoader2 lets pass, such as an unknown key.
	Strict bool
	// Warnings are ready to print.
	Warnings []string
	// Misplaced tells a key at the wrong indentation from an unknown one. See [userfile.Decoder].
	Misplaced func(t reflect.Type, key string) bool

	errors []error
}

// Err joins the errors so far.
func (p *Problems) Err() error { return errors.Join(p.errors...) }

// Count is the number of errors so far.
func (p *Problems) Count() int { return len(p.errors) }

// Full reports whether further errors would be dropped.
func (p *Problems) Full() bool { return len(p.errors) >= maxProblems }

// Fail records each error that err joins, placed at at if it has no place, and reports whether there was one.
func (p *Problems) Fail(at Position, err error) bool {
	if err == nil {
		return false
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			p.Fail(at, each)
		}
		return true
	}
	placed := at.Wrap(err)
	isKnown := slices.ContainsFunc(p.errors, func(seen error) bool { return seen.Error() == placed.Error() })
	if !isKnown && !p.Full() {
		p.errors = append(p.errors, placed)
	}
	return true
}

// Failf records an error.
func (p *Problems) Failf(at Position, format string, args ...any) {
	p.Fail(at, at.Errorf(format, args...))
}

// Doubtf records an error in a strict file, and otherwise a warning.
func (p *Problems) Doubtf(at Position, format string, args ...any) {
	p.Fail(at, p.doubt(at.Errorf(format, args...)))
}

// Warn records what is odd, but not wrong.
func (p *Problems) Warn(err error) {
	if len(p.Warnings) < maxWarnings && !slices.Contains(p.Warnings, err.Error()) {
		p.Warnings = append(p.Warnings, err.Error())
	}
}

// Warnf records a warning at a place.
func (p *Problems) Warnf(at Position, format string, args ...any) { p.Warn(at.Errorf(format, args...)) }

// doubt returns err in a strict file, and otherwise warns of it.
func (p *Problems) doubt(err error) error {
	if p.Strict {
		return err
	}
	p.Warn(err)
	return nil
}

// lenience returns the function that takes a decoder's doubts as warnings. In a strict file it is nil, and they are errors.
func (p *Problems) lenience() func(error) {
	if p.Strict {
		return nil
	}
	return p.Warn
}

// Decode fills a struct. An unknown key is a doubt.
func (p *Problems) Decode(n *userfile.Node, into any) error {
	decoder := &userfile.Decoder{Warn: p.lenience(), Misplaced: p.Misplaced}
	if p.Strict { // ClusterLoader2's configs write 0 to ask for the default
		decoder.Notice = func(err error) { p.Fail(n.At, fmt.Errorf("%w: leave the key out if that is meant", err)) }
	}
	return decoder.Decode(n, into)
}

// CheckName takes a validator of Kubernetes', such as validation.IsDNS1123Label.
func (p *Problems) CheckName(at Position, what, name string, faults func(string) []string) {
	if found := faults(name); len(found) > 0 {
		reason, _, _ := strings.Cut(found[0], " (e.g.")
		p.Failf(at, "%s %q is not valid: %s", what, name, reason)
	}
}

// ReferredFrom places an error about a whole file, such as its absence, where the scenario names that file.
func ReferredFrom(at Position, what string, err error) error {
	if placed, ok := errs.As[*userfile.Error](err); err == nil || ok && placed.At.Line > 0 {
		return err
	}
	return at.Errorf("%s %w", what, err)
}
