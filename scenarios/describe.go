package scenarios

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/scenarios/internal/reference"
	"github.com/plimsoll/plimsoll/scenarios/internal/runner"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// SkipsIn says which of the scenario's measurements, or parts of them, a run with these options will skip, and why.
// It marks the skips that would make the run inconclusive.
func (s *Scenario) SkipsIn(options RunOptions) []string { return runner.ForeseenSkips(s.plan, options) }

// Identifiers lists, for each step from setup to teardown, the measurements that it starts or gathers.
func (s *Scenario) Identifiers() [][]string {
	steps := s.plan.AllSteps()
	identifiers := make([][]string, len(steps))
	for i, step := range steps {
		for _, call := range step.Calls {
			identifiers[i] = append(identifiers[i], s.plan.Redactor.Text(call.Identifier))
		}
	}
	return identifiers
}

// Render returns the scenario as "yaml" or "json", with templates run, modules inlined and defaults filled in.
func (s *Scenario) Render(encoding string) ([]byte, error) {
	switch encoding {
	case "yaml":
		return s.plan.Expanded().YAML()
	case "json":
		var out bytes.Buffer
		err := json.Indent(&out, s.plan.Expanded().JSON(), "", "  ")
		return append(out.Bytes(), '\n'), err
	}
	return nil, fmt.Errorf("unknown format %q: use yaml or json", encoding)
}

// Bundled lists the scenarios that [Load] knows by name.
func Bundled() []string { return source.BundledNames(bundledFiles()) }

// Schema returns a JSON Schema for scenarios that use these methods.
func Schema(methods []framework.Method) ([]byte, error) { return reference.Schema(methods) }

// Explain describes a method, a bundled scenario or a part of the file format. With no name it lists them all.
func Explain(name string, methods []framework.Method) (string, error) {
	return reference.Catalog{Methods: methods, Bundled: bundledFiles()}.Explain(name)
}
