// Package expr compiles users' CEL expressions about one kind, and evaluates them on the few fields that they read.
package expr

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

const objectName, oldObjectName = "object", "oldObject"

// Set is the expressions of one measurement or reaction, which share a view.
type Set struct {
	kind schema.GroupVersionKind
	// example is of the kind's own type if that is built in, and else unstructured.
	example runtime.Object
	// known is the schema of a built-in kind, and nil for any other.
	known   *valueSchema
	env     *cel.Env
	structs *structs
	exprs   []*Expr
	kept    fields
	// readsOld is set if an expression compares two versions.
	readsOld bool
	redactor *redact.Redactor
	err      error
}

// NewSet returns an empty set. It costs next to nothing until an expression is added.
func NewSet(apiVersion, kind string) *Set {
	s := &Set{kind: schema.FromAPIVersionAndKind(apiVersion, kind), example: &unstructured.Unstructured{}}
	// An operator's tests often add its own kinds to the scheme. Their types must still come from the CRD.
	if typed, err := scheme.Scheme.New(s.kind); err == nil && strings.HasPrefix(reflect.TypeOf(typed).Elem().PkgPath(), "k8s.io/api/") {
		s.example = typed
	}
	return s
}

// Err joins the mistakes in the expressions, each a [*userfile.TextError].
func (s *Set) Err() error { return s.err }

// Keep has the view keep fields besides those that the expressions read. A path that the kind lacks does no harm.
func (s *Set) Keep(paths ...string) {
	for _, path := range paths {
		s.KeepField(strings.Split(path, "."))
	}
}

// KeepField is Keep for one field, whose keys may have dots.
func (s *Set) KeepField(keys []string) {
	at := &s.kept
	for _, key := range keys {
		at = at.child(key)
	}
	at.whole = true
}

// Expr is a compiled expression.
type Expr struct {
	set     *Set
	index   int
	text    string
	output  output
	program *program
	// reads has a child for each variable.
	reads fields
	// readsOld is set if it mentions oldObject.
	readsOld bool
}

func (s *Set) add(text string, keys []string, output output) *Expr {
	if text == "" {
		return nil
	}
	e := &Expr{set: s, index: len(s.exprs), text: text, output: output}
	problem := s.compile(e)
	if problem != nil {
		problem.Keys = keys
		s.err = errors.Join(s.err, problem)
		return nil
	}
	s.exprs, s.readsOld = append(s.exprs, e), s.readsOld || e.readsOld
	for _, variable := range e.reads.children {
		s.kept.include(variable)
	}
	return e
}

func (s *Set) compile(e *Expr) *userfile.TextError {
	if err := s.declare(); err != nil {
		return &userfile.TextError{Line: 1, Column: 1, Err: err}
	}
	ast, issues := s.env.Compile(e.text)
	if issues.Err() != nil {
		first := issues.Errors()[0] // the others mostly follow from it
		return &userfile.TextError{
			Line: max(first.Location.Line(), 1), Column: max(first.Location.Column(), 0) + 1,
			Err: errors.New(s.structs.explain(first.Message)),
		}
	}
	e.reads = readsOf(ast.NativeRep().Expr())
	e.readsOld = e.reads.find(oldObjectName) != nil
	err := cmp.Or(e.check(ast), s.checkCost(ast))
	if err == nil {
		e.program, err = s.newProgram(ast)
	}
	if err != nil {
		return &userfile.TextError{Line: 1, Column: 1, Err: err}
	}
	return nil
}

// check finds the mistakes that CEL's own checker does not.
func (e *Expr) check(ast *cel.Ast) error {
	if given := ast.OutputType(); !e.output.allows(given) {
		return fmt.Errorf("the expression gives %s, but must be %s", given, e.output.name)
	}
	for _, variable := range e.reads.children {
		if variable.find("metadata").find("managedFields") != nil {
			return errors.New("metadata.managedFields cannot be read, as watches leave it out")
		}
	}
	return nil
}

func (e *Expr) checkComparisons(schema *valueSchema) error {
	return cmp.Or(
		schema.checkComparisons(e.reads.find(objectName), objectName),
		schema.checkComparisons(e.reads.find(oldObjectName), oldObjectName))
}

func (s *Set) declare() error {
	if s.env != nil {
		return nil
	}
	base, err := functions()
	if err != nil {
		return err
	}
	s.structs = &structs{Provider: base.CELTypeProvider(), named: map[string]reflect.Type{}, hints: map[string]string{}}
	object := cel.DynType
	if s.BuiltIn() {
		object = s.structs.typeOf(reflect.TypeOf(s.example))
		s.known = builtInSchema(reflect.TypeOf(s.example))
	}
	s.env, err = base.Extend(cel.CustomTypeProvider(s.structs), cel.Variable(objectName, object), cel.Variable(oldObjectName, object))
	return err
}

// BuiltIn reports whether the kind is one of Kubernetes' own. Ask before [NewView], which may have it decoded like any other.
func (s *Set) BuiltIn() bool {
	_, loose := s.example.(runtime.Unstructured)
	return !loose
}

// ReadsOld reports whether any of the expressions compares two versions.
func (s *Set) ReadsOld() bool { return s.readsOld }
