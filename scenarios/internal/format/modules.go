package format

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// Limits on a scenario once its modules are inlined.
const (
	MaxModuleDepth    = 32
	MaxModules        = 5000
	MaxScenarioValues = 200_000
	MaxSteps          = 10_000
)

// moduleUse is a module that is being inlined.
type moduleUse struct {
	file   string
	params map[string]any
}

// inline replaces module steps by the modules' steps, and drops the steps that are to be skipped.
// A module may use itself with other params, as a way to loop.
func (l *loader) inline(steps []*Step, stack []moduleUse) ([]*Step, error) {
	var flat []*Step
	for _, step := range steps {
		if step.Name != "" && slices.Contains(l.options.SkipSteps, step.Name) {
			l.leftOut = append(l.leftOut, step.Name)
			continue
		}
		if step.Module != nil && step.Module.Path == "" && len(step.kinds()) > 1 {
			step.Module = nil // as in the configs that ClusterLoader2 generates
		}
		if step.Module == nil || len(step.kinds()) > 1 {
			if l.steps++; l.steps > MaxSteps {
				return nil, step.At.Errorf("the scenario is over the limit of %d steps", MaxSteps)
			}
			flat = append(flat, step)
			continue
		}
		inner, err := l.module(step, stack)
		if err != nil {
			return nil, err
		}
		for _, each := range inner {
			each.Cluster = cmp.Or(each.Cluster, step.Cluster)
		}
		flat = append(flat, inner...)
	}
	return flat, nil
}

func (l *loader) module(step *Step, stack []moduleUse) ([]*Step, error) {
	use := moduleUse{l.folder.resolve(step.Module.Path), step.Module.Params}
	start := slices.IndexFunc(stack, func(outer moduleUse) bool { return reflect.DeepEqual(outer, use) })
	l.modules++
	switch {
	case step.Module.Path == "":
		return nil, step.At.Errorf("the module has no path")
	case start >= 0:
		var cycle []string
		for _, outer := range stack[start:] {
			cycle = append(cycle, outer.file)
		}
		return nil, step.At.Errorf("module cycle: %s uses %s", strings.Join(cycle, " uses "), use.file)
	case len(stack) >= MaxModuleDepth:
		return nil, step.At.Errorf("modules nest deeper than the limit of %d: is there a cycle?", MaxModuleDepth)
	case l.modules > MaxModules:
		return nil, step.At.Errorf("the scenario is over the limit of %d uses of modules", MaxModules)
	}
	t, err := l.template(use.file)
	if err != nil {
		return nil, referredFrom(step.Source.Of("module", "path"), "module", err)
	}
	root, err := l.document(t, use.file, use.params)
	if err != nil {
		return nil, err
	}
	var module moduleFile
	if err := l.decode(root, &module); err != nil {
		return nil, err
	}
	return l.inline(module.Steps, append(slices.Clip(stack), use))
}

// referredFrom places an error about a whole file, such as its absence, where the scenario names that file.
func referredFrom(at Position, what string, err error) error {
	if placed, ok := errors.AsType[*userfile.Error](err); err == nil || ok && placed.At.Line > 0 {
		return err
	}
	return at.Errorf("%s %w", what, err)
}
