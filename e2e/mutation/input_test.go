package mutation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// scenario describes a scenario that must not pass. It has one measurement with a limit.
type scenario struct {
	// name is the method or the kind of step that the scenario covers. The default is method.
	name   string
	method string
	// params are lines of YAML, and expect is one expectation or none.
	params []string
	expect string
	// setup runs before the measurement starts, and steps run before it is gathered. Each is a step in YAML, on one line.
	setup, steps []string
	// header is more top-level YAML, and files are more files by name.
	header string
	files  map[string]string
	// variables are lines of the template, overrides are the lines of overrides.yaml, and flags are arguments of run.
	variables, overrides, flags []string

	// oneCall marks a measurement that has no start and gather.
	oneCall bool
	// unjudged marks a limit that the test's cluster may give no evidence on, so that the run may be inconclusive.
	unjudged   bool
	strictOnly bool
	prometheus bool
}

func (s scenario) covers() string { return cmp.Or(s.name, s.method) }

// line is a line of a file, or an argument of the command.
type line struct {
	text string
	// mutable marks the lines that get slips.
	mutable bool
	// action is start or gather in the lines of a step that does nothing else.
	action string
}

// input is all that one run is given.
type input struct {
	scenario scenario
	// name is the scenario's, with its form: "ObjectCount/strict" or "ObjectCount/lax".
	name string
	// slip says how a mutant differs. It is empty in the original.
	slip                   string
	file, overrides, flags []line
	// gatherOnly is the file as someone writes it who forgets the start, and gives all at the gather.
	gatherOnly []line
}

func (in input) String() string { return strings.TrimSuffix(in.name+": "+in.slip, ": ") }

func (in input) files() map[string]string {
	files := map[string]string{"scenario.yaml": join(in.file), "overrides.yaml": join(in.overrides)}
	maps.Copy(files, in.scenario.files)
	return files
}

func join(lines []line) string {
	var text strings.Builder
	for _, l := range lines {
		text.WriteString(l.text + "\n")
	}
	return text.String()
}

func fixed(prefix string, texts ...string) []line {
	var result []line
	for _, text := range texts {
		result = append(result, line{text: prefix + text})
	}
	return result
}

func mutable(prefix string, texts ...string) []line {
	result := fixed(prefix, texts...)
	for i := range result {
		result[i].mutable = true
	}
	return result
}

// originals returns the scenario as a strict file, and as a ClusterLoader2 file.
func (s scenario) originals() []input {
	strict := s.input("strict", mutable("", "apiVersion: plimsoll/v1"), s.strictBody())
	if s.strictOnly {
		return []input{strict}
	}
	return []input{strict, s.input("lax", nil, s.bodyWithSteps())}
}

func (s scenario) input(form string, apiVersion, body []line) input {
	header := fixed("", "name: mutant", "namespace: {prefix: sandbox, enableExistingNamespaces: true}", s.header)
	top := slices.Concat(mutable("", s.variables...), apiVersion, header)
	return input{
		gatherOnly: slices.Concat(top, fixed("", "steps:"), fixed("- ", s.setup...), s.load(), s.step("gather", s.params, s.expect)),
		scenario:   s,
		name:       s.covers() + "/" + form,
		file:       slices.Concat(top, body),
		overrides:  mutable("", s.overrides...),
		flags:      mutable("", s.flags...),
	}
}

func (s scenario) load() []line {
	if len(s.steps) == 0 {
		return fixed("- ", pause)
	}
	return fixed("- ", s.steps...)
}

// strictBody has the measurement at the top level, where it spans the steps, if the method allows that.
func (s scenario) strictBody() []line {
	if s.oneCall || s.method == "Timer" {
		return s.bodyWithSteps()
	}
	var setup []line
	if len(s.setup) > 0 {
		setup = slices.Concat(fixed("", "setup:"), fixed("- ", s.setup...))
	}
	return slices.Concat(setup, mutable("", "measurements:"), s.measurement("", s.params, s.expect), fixed("", "steps:"), s.load())
}

// bodyWithSteps starts and gathers the measurement in steps, as ClusterLoader2's configs do.
func (s scenario) bodyWithSteps() []line {
	body := slices.Concat(fixed("", "steps:"), fixed("- ", s.setup...))
	if s.oneCall {
		return slices.Concat(body, s.load(), s.step("", s.params, s.expect))
	}
	body = slices.Concat(body, s.step("start", s.params, ""), s.load())
	if s.method == "Timer" {
		body = append(body, s.step("stop", s.params, "")...)
	}
	return append(body, s.step("gather", nil, s.expect)...)
}

func (s scenario) step(action string, params []string, expect string) []line {
	if action != "" {
		params = append([]string{"action: " + action}, params...)
	}
	step := slices.Concat(fixed("", "- name: measure"), mutable("  ", "measurements:"), s.measurement("  ", params, expect))
	for i := range step {
		step[i].action = action
	}
	return step
}

func (s scenario) measurement(indent string, params []string, expect string) []line {
	result := mutable(indent, "- identifier: limit", "  method: "+s.method)
	if len(params) > 0 {
		result = slices.Concat(result, mutable(indent, "  params:"), mutable(indent+"    ", params...))
	}
	if expect != "" {
		result = append(result, mutable(indent, "  expect:", fmt.Sprintf("  - %q", expect))...)
	}
	return result
}
