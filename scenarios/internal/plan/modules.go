package plan

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/scenarios/internal/source"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// Limits on a scenario once its modules are inlined.
const (
	MaxModuleDepth = 32
	MaxModules     = 5000
	MaxSteps       = 10_000
)

// moduleUse is a module that is being inlined.
type moduleUse struct {
	file   string
	params map[string]any
}

// inline replaces module steps by the modules' steps, and drops the steps that are to be skipped.
// A module may use itself with other params, as a way to loop.
func (l *loader) inline(written []*WrittenStep, stack []moduleUse) ([]*WrittenStep, error) {
	var flat []*WrittenStep
	for _, step := range written {
		if step.Name != "" && slices.Contains(l.options.SkipSteps, step.Name) {
			l.leftOut = append(l.leftOut, step.Name)
			continue
		}
		_, kinds := steps.Choices(step)
		if step.Module != nil && step.Module.Path == "" && len(kinds) > 1 {
			step.Module = nil // as in the configs that ClusterLoader2 generates
		}
		if step.Module == nil || len(kinds) > 1 {
			l.steps++
			if l.steps > MaxSteps {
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

func (l *loader) module(step *WrittenStep, stack []moduleUse) ([]*WrittenStep, error) {
	use := moduleUse{l.Resolve(step.Module.Path), step.Module.Params}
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
	if _, err := l.Template(use.file); err != nil {
		return nil, source.ReferredFrom(step.Source.Of("module", "path"), "module", err)
	}
	draft, err := l.Draft(use.file, use.params, false)
	if err != nil {
		return nil, err
	}
	var module moduleFile
	if err := l.decodeDraft(draft, nil, &module); err != nil {
		return nil, err
	}
	l.CheckRead(use.params, use.file, step.Source, []string{"module", "params"})
	if module.APIVersion != "" && !l.Strict {
		l.Failf(draft.Root.GetFold("apiVersion").At, "apiVersion has no effect in a module: only the scenario's own makes it strict")
	}
	return l.inline(module.Steps, append(slices.Clip(stack), use))
}
