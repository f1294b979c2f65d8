package expr

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/interpreter"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/errs"
)

// Pair is the two versions that an expression sees. Old is nil for the first.
type Pair struct{ New, Old *Snapshot }

// PairOf takes the snapshots from a change that is no deletion.
func PairOf[T any](c fold.Change[T], snapshot func(*framework.Object[T]) *Snapshot) Pair {
	p := Pair{New: snapshot(c.New)}
	if c.Old != nil {
		p.Old = snapshot(c.Old)
	}
	return p
}

// ReadsOld reports whether the expression compares two versions.
func (e *Expr) ReadsOld() bool { return e != nil && e.readsOld }

func resultAs[T any](e *Expr, p Pair) (value T, err error) {
	result := p.New.results[e.index]
	if e.readsOld {
		result = e.run(p.New, p.Old)
	}
	if value, ok := result.(T); ok {
		return value, nil
	}
	return value, result.(error)
}

// variables is an [interpreter.Activation].
type variables Pair

func (v variables) Parent() interpreter.Activation { return nil }

func (v variables) ResolveName(name string) (any, bool) {
	switch {
	case name == objectName:
		return v.New.typing.apply(v.New.fields), true
	case name != oldObjectName:
		return nil, false
	case v.Old == nil:
		return types.NullValue, true
	}
	// As in the API server, the older version has the types of the newer.
	return v.New.typing.apply(v.Old.fields), true
}

func (e *Expr) run(now, before *Snapshot) any {
	if mistake := now.typing.mistakes[e.index]; mistake != nil {
		return mistake
	}
	value, _, err := e.program.choose(Pair{now, before}).Eval(variables{now, before})
	if err != nil {
		return markAbsence(err, e.explain(err, before == nil))
	}
	result, fits := e.output.convert(value)
	if !fits {
		return fmt.Errorf("it gave %s, not %s", value.Type().TypeName(), e.output.name)
	}
	return result
}

// absenceError is the error of an expression that read a field, or an item of a list, which the object lacks.
type absenceError struct{ error }

func markAbsence(cause, explained error) error {
	text := cause.Error()
	if strings.HasPrefix(text, "no such key: ") || strings.HasPrefix(text, "index out of bounds: ") {
		return absenceError{explained}
	}
	return explained
}

// IsAbsence reports whether an evaluation failed because the object lacks something that the expression reads.
func IsAbsence(err error) bool {
	_, is := errs.As[absenceError](err)
	return is
}

// Errors counts the evaluations that gave no answer. The zero value is ready.
type Errors struct {
	Count int
	first string
}

// Add takes the error of evaluating a param on an object, and reports whether there was one.
func (e *Errors) Add(err error, param, namespace, name string) bool {
	if err == nil {
		return false
	}
	e.Count++
	if e.Count == 1 {
		e.first = param + " could not be evaluated for " + fold.Name(namespace, name) + ": " + err.Error()
	}
	return true
}

// Write makes sure that a result with errors does not pass.
func (e *Errors) Write(sheet *fold.Sheet) {
	if e.Count == 1 {
		sheet.Doubt(e.first)
	} else if e.Count > 1 {
		sheet.Doubt(e.first + " (the first of " + strconv.Itoa(e.Count) + " errors)")
	}
}
