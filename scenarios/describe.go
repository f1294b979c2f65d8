package scenarios

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/reference"
	"github.com/plimsoll/plimsoll/scenarios/internal/runner"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// Skips says which of the scenario's measurements, or parts of them, will be reported as skipped, and why.
func (s *Scenario) Skips() []string {
	var lines []string
	for _, skip := range s.plan.Skips {
		lines = append(lines, describeSkip(skip))
	}
	return lines
}

// Variables names, in order, the variables that the scenario's templates read.
func (s *Scenario) Variables() []string { return slices.Sorted(maps.Keys(s.plan.Variables)) }

// SkipsIn is Skips for a run with these options. It adds the queries that have no Prometheus or no kube-state-metrics,
// and marks the skips that would make the run inconclusive.
func (s *Scenario) SkipsIn(options RunOptions) []string {
	lines, gates := s.Skips(), runner.Gates(s.plan, runner.Options(options))
	for i, skip := range s.plan.Skips {
		if gates(skip.Method, skip.Identifier, skip.Limit) {
			lines[i] += "; it has a limit, so the run is inconclusive without --allow-skip " + skip.Method
		}
	}
	listed := map[string]bool{}
	for _, call := range s.plan.Calls() {
		skip := plan.Skip{At: call.At, Method: call.Method.Name, Identifier: call.Identifier}
		switch lacking := call.KubeStateSeries(); {
		case len(call.Queries()) == 0 || options.PrometheusURL != "" || listed[call.String()]:
			continue
		case !options.Prometheus:
			skip.Reason = "the run has no Prometheus: give --prometheus or --prometheus-url"
		case len(lacking) > 0 && len(s.plan.Monitors) == 0 && !s.startsProcess():
			skip.Reason = "no monitor names kube-state-metrics, so its queries cannot read " + strings.Join(lacking, ", ")
		default:
			continue
		}
		listed[call.String()], lines = true, append(lines, describeSkip(skip))
	}
	return lines
}

func (s *Scenario) startsProcess() bool {
	return slices.ContainsFunc(s.plan.AllSteps(), func(step *plan.Step) bool {
		_, ok := step.Action.(*steps.Process)
		return ok
	})
}

func describeSkip(skip plan.Skip) string {
	name := skip.Method
	if skip.Identifier != skip.Method {
		name += " " + skip.Identifier
	}
	return fmt.Sprintf("%s: %s: %s", skip.At, name, skip.Reason)
}

// Identifiers lists, for each step from setup to teardown, the measurements that it starts or gathers.
func (s *Scenario) Identifiers() [][]string {
	steps := s.plan.AllSteps()
	identifiers := make([][]string, len(steps))
	for i, step := range steps {
		for _, call := range step.Measurements {
			identifiers[i] = append(identifiers[i], call.Identifier)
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
