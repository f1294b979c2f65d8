package expr

import (
	"fmt"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/checker"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apiserver/pkg/cel/library"
)

const (
	// costLimit is that of one rule in a CRD.
	costLimit = 1_000_000
	// assumedSize is the length of every list, map and string when the cost is estimated.
	assumedSize = 20
	// assumedCustomSize is that for a custom kind, whose schema may allow only short lists, and so more loops.
	assumedCustomSize = 2
	// largestSize is the API server's limit on a request, and so on any length in an object.
	largestSize = 3 << 20
	// unknownCost is where estimates begin that rest on a size with no bound. Those say nothing.
	unknownCost = 1 << 56
)

// checkCost refuses an expression that even a small object would take over the limit.
func (s *Set) checkCost(ast *cel.Ast) error {
	size := assumedSize
	if !s.BuiltIn() {
		size = assumedCustomSize
	}
	estimate, err := s.env.EstimateCost(ast, &library.CostEstimator{SizeEstimator: sizes{most: size}})
	if err == nil && estimate.Max > costLimit && estimate.Max < unknownCost {
		return fmt.Errorf("the expression is over the cost limit of %d, even for lists of %d items: nest fewer loops", costLimit, size)
	}
	return err
}

// program counts the cost of an evaluation only if the object is large enough to reach the limit, as counting is slow.
type program struct {
	plain, counting cel.Program
	// safeSize is a length of lists, maps and strings that cannot reach the limit. It is 0 if none is known.
	safeSize int
}

func (s *Set) newProgram(ast *cel.Ast) (*program, error) {
	optimize := cel.EvalOptions(cel.OptOptimize)
	checked := cel.CustomDecoratorV2(s.checkEquality)
	plain, err := s.env.Program(ast, optimize, checked)
	if err != nil {
		return nil, err
	}
	counting, err := s.env.Program(ast, optimize, checked,
		cel.CostLimit(costLimit), cel.CostTracking(&library.CostEstimator{}), cel.CostTrackerOptions(interpreter.PresenceTestHasCost(false)))
	return &program{plain: plain, counting: counting, safeSize: s.safeSize(ast)}, err
}

func (s *Set) safeSize(ast *cel.Ast) int {
	for _, size := range []int{largestSize, 4096, 256, 32} {
		worst, err := s.env.EstimateCost(ast, &library.CostEstimator{SizeEstimator: sizes{most: size, onlyFields: true}})
		if err == nil && worst.Max <= costLimit {
			return size
		}
	}
	return 0
}

// choose returns the form of the program that the two versions need.
func (p *program) choose(pair Pair) cel.Program {
	isSafe := func(s *Snapshot) bool { return s == nil || fitsIn(s.fields, p.safeSize) }
	if p.safeSize == largestSize || p.safeSize > 0 && isSafe(pair.New) && isSafe(pair.Old) {
		return p.plain
	}
	return p.counting
}

// fitsIn reports whether no list, map or string within a JSON value is longer than size.
func fitsIn(value any, size int) bool {
	switch value := value.(type) {
	case string:
		return len(value) <= size
	case []any:
		return len(value) <= size && !slices.ContainsFunc(value, func(item any) bool { return !fitsIn(item, size) })
	case map[string]any:
		for key, item := range value {
			if len(key) > size || !fitsIn(item, size) {
				return false
			}
		}
		return len(value) <= size
	}
	return true
}

// sizes bounds the lengths that an estimate cannot know.
type sizes struct {
	most int
	// onlyFields leaves a computed value with no bound, as it may be longer than anything in the object.
	onlyFields bool
}

func (s sizes) EstimateSize(node checker.AstNode) *checker.SizeEstimate {
	path := node.Path()
	isField := len(path) > 0 && (path[0] == objectName || path[0] == oldObjectName)
	if s.onlyFields && !isField {
		return nil
	}
	return &checker.SizeEstimate{Max: uint64(s.most)}
}

func (sizes) EstimateCallCost(string, string, *checker.AstNode, []checker.AstNode) *checker.CallEstimate {
	return nil
}
