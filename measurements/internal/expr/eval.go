package expr

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/errs"
)

const (
	hidden = "(hidden)"
	// longestValue bounds each value in a message.
	longestValue = 200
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

// Holds evaluates a predicate. The error is fit to print.
func (e *Expr) Holds(p Pair) (bool, error) { return resultAs[bool](e, p) }

// Text evaluates a key. Print it only through [Expr.Show].
func (e *Expr) Text(p Pair) (string, error) { return resultAs[string](e, p) }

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
		return v.New.fields, true
	case name != oldObjectName:
		return nil, false
	case v.Old == nil:
		return types.NullValue, true
	}
	return v.Old.fields, true
}

func (e *Expr) run(now, before *Snapshot) any {
	value, _, err := e.program.Eval(variables{now, before})
	switch truth, isBool := value.(types.Bool); {
	case err != nil:
		return e.explain(err, before == nil)
	case !e.boolean:
		return types.Format(value)
	case !isBool:
		return fmt.Errorf("it gave %s, not true or false", value.Type().TypeName())
	default:
		return bool(truth)
	}
}

func (e *Expr) explain(err error, first bool) error {
	key, missing := strings.CutPrefix(err.Error(), "no such key: ")
	switch _, overLimit := errs.As[interpreter.EvalCancelledError](err); {
	case overLimit:
		return fmt.Errorf("it went over the cost limit of %d", costLimit)
	case e.readsSecret() && (!missing || !strings.Contains(e.text, key)):
		return errors.New("the error is hidden, as it may quote the Secret; test an optional field with has()")
	case e.readsOld && first:
		return errors.New(shorten(err.Error()) + "; test an optional field with has(), and oldObject for null")
	}
	return errors.New(shorten(err.Error()) + "; test an optional field with has()")
}

// isSecret reports whether a path may lead to a Secret's data, which kubectl also copies into an annotation.
func (s *Set) isSecret(path string) bool {
	if s.kind.Kind != "Secret" || s.kind.Group != "" {
		return false
	}
	_, path, _ = strings.Cut(path+".", ".")
	for _, secret := range []string{"data.", "stringData.", "metadata.annotations."} {
		if strings.HasPrefix(path, secret) || strings.HasPrefix(secret, path) {
			return true
		}
	}
	return false
}

func (e *Expr) readsSecret() (reads bool) {
	e.reads.leaves("", nil, true, func(path string, f *fields, _ any, _ bool) {
		reads = reads || (f.whole || f.each != nil) && e.set.isSecret(path)
	})
	return reads
}

// Show returns a key as it may be printed.
func (e *Expr) Show(key string) string {
	if e.readsSecret() {
		return hidden
	}
	return shorten(key)
}

// Values spells the fields that the expression reads, such as `object.spec.replicas=3`.
func (e *Expr) Values(p Pair) string {
	all := map[string]any{objectName: p.New.fields}
	if p.Old != nil {
		all[oldObjectName] = p.Old.fields
	}
	var parts []string
	e.reads.leaves("", all, true, func(path string, f *fields, value any, present bool) {
		switch {
		case path == "":
		case !present:
			parts = append(parts, path+" is absent")
		case value != nil && !f.whole && f.each == nil && len(f.children) == 0:
			parts = append(parts, path+" is set")
		case e.set.isSecret(path):
			parts = append(parts, path+"="+hidden)
		default:
			text, _ := json.Marshal(value) // it has JSON's own types
			parts = append(parts, path+"="+shorten(string(text)))
		}
	})
	return strings.Join(parts, ", ")
}

// leaves visits the ends of the paths, with what a value has there. A list that is looped over is one end.
func (f *fields) leaves(path string, value any, present bool, visit func(path string, f *fields, value any, present bool)) {
	if f.whole || f.each != nil || len(f.children) == 0 {
		visit(path, f, value, present)
		return
	}
	object, _ := value.(map[string]any)
	for _, child := range f.children {
		inner, found := object[child.name]
		child.leaves(strings.TrimPrefix(path+"."+child.name, "."), inner, found, visit)
	}
}

func shorten(text string) string {
	if len(text) > longestValue {
		return strings.ToValidUTF8(text[:longestValue], "") + "..."
	}
	return text
}

// Errors counts the evaluations that gave no answer. The zero value is ready.
type Errors struct {
	Count int
	first string
}

// Add takes the outcome of evaluating a param on an object, and reports whether it is an error.
func (e *Errors) Add(err error, param, namespace, name string) bool {
	if err != nil {
		if e.Count++; e.Count == 1 {
			e.first = param + " could not be evaluated for " + fold.Name(namespace, name) + ": " + err.Error()
		}
	}
	return err != nil
}

// Write makes sure that a result with errors does not pass.
func (e *Errors) Write(sheet *fold.Sheet) {
	if e.Count == 1 {
		sheet.Doubt(e.first)
	} else if e.Count > 1 {
		sheet.Doubt(e.first + " (the first of " + strconv.Itoa(e.Count) + " errors)")
	}
}
