package expr

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
)

// fields is a tree of the parts of a value that are read. A leaf that is not whole is only tested for presence.
type fields struct {
	name     string
	whole    bool
	children []*fields
	// each is what a loop reads of every item.
	each *fields
	// deep is set if more than the size of a whole value is read.
	deep bool
	// escaped is how the expression spells the name, if that differs. A map's key is never escaped, so it may be this.
	escaped string
	// comparedWithText is set if the value is tested for equality with a literal text.
	comparedWithText bool

	// index and omitEmpty say how a built-in kind's struct holds the field.
	index     []int
	omitEmpty bool
}

func (f *fields) find(name string) *fields {
	if f != nil {
		for _, child := range f.children {
			if child.name == name {
				return child
			}
		}
	}
	return nil
}

func (f *fields) child(name string) *fields {
	key := unescape(name)
	if f.find(key) == nil {
		f.children = append(f.children, &fields{name: key})
	}
	child := f.find(key)
	if key != name {
		child.escaped = name
	}
	return child
}

func (f *fields) items() *fields {
	if f.each == nil {
		f.each = &fields{}
	}
	return f.each
}

func (f *fields) include(other *fields) {
	f.whole, f.deep = f.whole || other.whole, f.deep || other.deep
	for _, child := range other.children {
		f.child(cmp.Or(child.escaped, child.name)).include(child)
	}
	if other.each != nil {
		f.items().include(other.each)
	}
}

// scope holds the loop variables. One is nil if what it stands for is read whole anyway.
type scope struct {
	root      *fields
	variables map[string]*fields
}

// readsOf returns the fields that an expression reads, under a child for each of its variables.
func readsOf(e ast.Expr) (root fields) {
	scope{root: &root, variables: map[string]*fields{}}.use(e)
	return root
}

// use marks all of an expression's value as read.
func (s scope) use(e ast.Expr) {
	if f := s.follow(e); f != nil {
		f.whole, f.deep = true, true
	}
}

// follow returns the field that an expression merely names, or else marks what it reads and returns nil.
func (s scope) follow(e ast.Expr) *fields {
	switch e.Kind() {
	case ast.IdentKind:
		return s.variable(e.AsIdent())
	case ast.SelectKind:
		f := s.step(e.AsSelect().Operand(), e.AsSelect().FieldName())
		if !e.AsSelect().IsTestOnly() {
			return f
		}
	case ast.CallKind:
		return s.call(e.AsCall())
	case ast.ComprehensionKind:
		s.loop(e.AsComprehension())
	case ast.ListKind:
		for _, item := range e.AsList().Elements() {
			s.use(item)
		}
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			s.use(entry.AsMapEntry().Key())
			s.use(entry.AsMapEntry().Value())
		}
	case ast.StructKind:
		for _, field := range e.AsStruct().Fields() {
			s.use(field.AsStructField().Value())
		}
	}
	return nil
}

// variable returns the field that a name stands for, or nil. A leading dot passes over the loop variables.
func (s scope) variable(name string) *fields {
	if f, isBound := s.variables[name]; isBound {
		return f
	}
	name = strings.TrimPrefix(name, ".")
	if name != objectName && name != oldObjectName {
		return nil
	}
	return s.root.child(name)
}

func (s scope) step(operand ast.Expr, name string) *fields {
	if f := s.follow(operand); f != nil {
		return f.child(name)
	}
	return nil
}

func (s scope) call(call ast.CallExpr) *fields {
	switch args := call.Args(); call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		if name, ok := args[1].AsLiteral().(types.String); ok {
			return s.step(args[0], string(name))
		}
	case overloads.TypeConvertDyn:
		return s.follow(args[0])
	case overloads.Size:
		if call.IsMemberFunction() {
			args = []ast.Expr{call.Target()}
		}
		if f := s.follow(args[0]); f != nil {
			f.whole = true
		}
		return nil
	case operators.Equals, operators.NotEquals:
		if s.compare(args[0], args[1]) || s.compare(args[1], args[0]) {
			return nil
		}
	case operators.In:
		if slices.ContainsFunc(args[1].AsList().Elements(), isText) {
			s.useAsText(args[0])
			s.use(args[1])
			return nil
		}
	}
	if call.IsMemberFunction() {
		s.use(call.Target())
	}
	for _, arg := range call.Args() {
		s.use(arg)
	}
	return nil
}

// compare marks what is read of a value that is tested for equality with null or with text. It reports whether other is either.
func (s scope) compare(value, other ast.Expr) bool {
	_, isNull := other.AsLiteral().(types.Null)
	switch {
	case isNull:
		s.follow(value)
	case isText(other):
		s.useAsText(value)
	default:
		return false
	}
	return true
}

func (s scope) useAsText(e ast.Expr) {
	if f := s.follow(e); f != nil {
		f.whole, f.deep, f.comparedWithText = true, true, true
	}
}

// isText reports whether an expression is a literal text. The empty one does not count, as it stands for "not set".
func isText(e ast.Expr) bool {
	text, _ := e.AsLiteral().(types.String)
	return text != ""
}

func (s scope) loop(loop ast.ComprehensionExpr) {
	s.use(loop.AccuInit())
	inner := scope{s.root, maps.Clone(s.variables)}
	inner.variables[loop.AccuVar()] = nil
	inner.use(loop.Result())
	inner.variables[loop.IterVar()] = nil
	if loop.HasIterVar2() {
		s.use(loop.IterRange())
		inner.variables[loop.IterVar2()] = nil
	} else if over := s.follow(loop.IterRange()); over != nil {
		inner.variables[loop.IterVar()] = over.items()
	}
	inner.use(loop.LoopCondition())
	inner.use(loop.LoopStep())
}
