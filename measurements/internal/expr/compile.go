// Package expr compiles users' CEL expressions about one kind, and evaluates them on the few fields that they read.
package expr

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

const (
	objectName, oldObjectName = "object", "oldObject"

	// costLimit is that of one rule in a CRD.
	costLimit = 1_000_000
	// assumedSize is the length of every list, map and string when the cost is estimated.
	assumedSize = 20
	// largestSize is the API server's limit on a request, and so on any length in an object.
	largestSize = 3 << 20
	// unknownCost is where estimates begin that rest on a size with no bound. Those say nothing.
	unknownCost = 1 << 56
)

// Set is the expressions of one measurement, which share a view.
type Set struct {
	kind schema.GroupVersionKind
	// example is of the kind's own type if that is built in, and else unstructured.
	example runtime.Object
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
	if builtIn, err := scheme.Scheme.New(s.kind); err == nil {
		s.example = builtIn
	}
	return s
}

// Err joins the mistakes in the expressions, each a [*userfile.TextError].
func (s *Set) Err() error { return s.err }

// Keep has the view keep fields besides those that the expressions read. A path that the kind lacks does no harm.
func (s *Set) Keep(paths ...string) {
	for _, path := range paths {
		at := &s.kept
		for name := range strings.SplitSeq(path, ".") {
			at = at.child(name)
		}
		at.whole = true
	}
}

// Expr is a compiled expression.
type Expr struct {
	set     *Set
	index   int
	text    string
	boolean bool
	program cel.Program
	// reads has a child for each variable.
	reads fields
	// readsOld is set if it mentions oldObject.
	readsOld bool
}

// Predicate adds an expression that is true or false. keys lead to it in the params. It is nil if the text is empty or wrong.
func (s *Set) Predicate(text string, keys ...string) *Expr { return s.add(text, keys, true) }

// Key is Predicate for an expression of any type.
func (s *Set) Key(text string, keys ...string) *Expr { return s.add(text, keys, false) }

func (s *Set) add(text string, keys []string, boolean bool) *Expr {
	if text == "" {
		return nil
	}
	e := &Expr{set: s, index: len(s.exprs), text: text, boolean: boolean}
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
	atStart := func(err error) *userfile.TextError { return &userfile.TextError{Line: 1, Column: 1, Err: err} }
	if err := s.declare(); err != nil {
		return atStart(err)
	}
	ast, issues := s.env.Compile(e.text)
	if issues.Err() != nil {
		first := issues.Errors()[0] // the others mostly follow from it
		return &userfile.TextError{
			Line: max(first.Location.Line(), 1), Column: max(first.Location.Column(), 0) + 1,
			Err: errors.New(s.structs.explain(first.Message)),
		}
	}
	if output := ast.OutputType(); e.boolean && output.Kind() != types.BoolKind && output.Kind() != types.DynKind {
		return atStart(fmt.Errorf("the expression gives %s, but must be true or false", output))
	}
	estimate, err := s.env.EstimateCost(ast, sizes(assumedSize))
	if err != nil {
		return atStart(err)
	}
	if estimate.Max > costLimit && estimate.Max < unknownCost {
		return atStart(fmt.Errorf(
			"the expression is over the cost limit of %d, even for lists of %d items: nest fewer loops", costLimit, assumedSize))
	}
	e.reads = readsOf(ast.NativeRep().Expr())
	e.readsOld = e.reads.find(oldObjectName) != nil
	for _, variable := range e.reads.children {
		if variable.find("metadata").find("managedFields") != nil {
			return atStart(errors.New("metadata.managedFields cannot be read, as watches leave it out"))
		}
	}
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	// Counting the cost is slow, and needless if no object can reach the limit.
	if worst, err := s.env.EstimateCost(ast, sizes(largestSize)); err != nil || worst.Max > costLimit {
		options = append(options, cel.CostLimit(costLimit))
	}
	e.program, err = s.env.Program(ast, options...)
	if err != nil {
		return atStart(err)
	}
	return nil
}

func (s *Set) declare() (err error) {
	if s.env != nil {
		return nil
	}
	s.structs = &structs{named: map[string]reflect.Type{}, hints: map[string]string{}}
	object := cel.DynType
	if s.builtIn() {
		object = s.structs.typeOf(reflect.TypeOf(s.example))
	}
	options := append(quantities(),
		cel.OptionalTypes(), ext.Strings(), ext.Lists(), ext.Sets(), ext.TwoVarComprehensions(), cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
		cel.Variable(objectName, object), cel.Variable(oldObjectName, object),
		func(env *cel.Env) (*cel.Env, error) {
			s.structs.Provider = env.CELTypeProvider()
			return cel.CustomTypeProvider(s.structs)(env)
		})
	s.env, err = cel.NewEnv(options...)
	return err
}

func (s *Set) builtIn() bool {
	_, loose := s.example.(runtime.Unstructured)
	return !loose
}

// sizes bounds what the estimate cannot know. Larger objects meet the limit when they are evaluated.
type sizes uint64

func (most sizes) EstimateSize(cost.AstNode) (size *cost.SizeEstimate) {
	const depth = 4
	for range depth {
		size = &cost.SizeEstimate{Max: uint64(most), Key: size, Elem: size}
	}
	return size
}

func (sizes) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}
