package plan

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestASlipInAVariableIsRefused(t *testing.T) {
	t.Parallel()
	const limited = "steps: [sleep: {{DefaultParam .CL2_LIMIT \"1s\"}}]\n"
	const sleeps = "steps: [sleep: 1s]\n"
	overridden := func(overrides string) files { return files{"s.yaml": limited, "overrides.yaml": overrides} }
	file := func(text string) files { return files{"s.yaml": text} }
	set := func(pairs ...string) Options { return Options{Set: pairs} }
	environ := func(pair string) Options { return Options{Environ: []string{pair}} }
	module := func(params string) files {
		return files{
			"s.yaml": "steps:\n- module: {path: m.yaml, params: {" + params + "}}",
			"m.yaml": "steps: [sleep: {{DefaultParam .Length \"1s\"}}]",
		}
	}
	filled := func(fill string) files { return files{"s.yaml": paced + "steps:\n" + phase("1", fill), "o.yaml": pod} }
	applied := func(values string) files {
		return files{"s.yaml": "steps: [apply: {path: d, values: {" + values + "}}]", "d/o.yaml": pod}
	}

	// A strict file refuses each slip. This is what becomes of it in a file of ClusterLoader2's.
	const refused, warned, passed = "refused", "warned", "passed"
	for _, c := range []struct {
		files   files
		options Options
		// message is empty for a control, which has no slip.
		message, inClusterLoader2 string
	}{
		{overridden("CL2_LIMIT: 2s"), Options{}, "", passed},
		{overridden("\nCL2_LIMT: 2s"), Options{}, `overrides.yaml:2: "CL2_LIMT" has no effect.*did you mean "CL2_LIMIT"`, refused},
		{overridden("CL2_LIMIT: 9s"), environ("CL2_LIMT=2s"), `did you mean "CL2_LIMIT"`, refused},
		{file(limited), Options{Environ: []string{"CL2_LIMT=2s"}, Set: []string{"CL2_LIMIT=9s"}}, "", passed},
		{overridden("Limit: 2s"), Options{}, `did you mean "CL2_LIMIT"`, refused},
		{overridden("# pasted\n\ufeffCL2_LIMIT: 2s"), Options{}, `overrides.yaml:2: "\\ufeffCL2_LIMIT" has no effect`, refused},
		{overridden("CL2_LIMIT:"), Options{}, `overrides.yaml:1: "CL2_LIMIT" has no value`, refused},
		{overridden("COLOUR: red"), Options{}, `overrides.yaml:1: "COLOUR" has no effect`, warned},
		{overridden("Nodes: 9"), Options{}, `overrides.yaml:1: .*use --nodes`, warned},
		{file(limited), environ("CL2_LIMT=2s"), `\$CL2_LIMT has no effect`, refused},
		{file(limited), environ("CL2_OTHER=2s"), "", passed},
		{file(limited), set("Colour=red"), "--set Colour has no effect", refused},
		{file(limited), set("CL2_LIMIT=2s", "CL2_LIMIT=3s"), "given twice", refused},
		{file(limited), set("CL2_LIMIT=2s", "CL2_LIMIT=2s"), "", passed},

		{module("Length: 2s"), set("Length=3s"), "--set Length has no effect, as the scenario gives that variable a value", refused},
		{module("Colour: red"), Options{}, `s.yaml:\d: "Colour" has no effect, as .*m.yaml does not read it`, passed},
		{module("Lengh: 2s"), Options{}, `s.yaml:\d: "Lengh" has no effect.*did you mean "Length"`, refused},
		{filled(""), Options{}, "", passed},
		{filled("Memory: 1Mi"), Options{}, `s.yaml:\d: "Memory" has no effect`, passed},
		{filled("Name: a"), Options{}, `"Name" has no effect, as the phase sets`, warned},
		{filled(""), set("Name=a"), "--set Name has no effect", refused},
		{applied("Name: a"), Options{}, "", passed},
		{applied("Name: a, Colour: b"), Options{}, `"Colour" has no effect`, passed},

		{file("{{if .Chaos}}{{end}}" + sleeps), set("Chaos=off"), `s.yaml:\d: the condition is the text "off"`, refused},
		{file("{{$c := .Chaos}}\n{{if and (not $c) true}}{{end}}" + sleeps), set("Chaos=No"), `the condition is the text "No"`, refused},
		{file(`{{if eq .Chaos "off"}}{{end}}{{if and .Unset (not .Unset)}}{{end}}` + sleeps), set("Chaos=off"), "", passed},
		{file("{{if DefaultParam .Chaos false}}{{end}}" + sleeps), set("Chaos=flase"), "Chaos is a switch", refused},
		{file("name: a{{.Unset}}\n" + sleeps), Options{}, "has no value", warned},
		{file(`steps: [measurements: [{method: Count, params: {namespace: "{{.Unset}}"}}]]`), Options{}, "has no value", refused},

		{file("steps:\n- delete: {kind: Pod, name: a, timeout: }"), Options{}, `s.yaml:\d: timeout is empty.*leave the key out`, passed},
		{file("steps:\n- exec: {command: a, env: {KUBECONFIG: k}}"), Options{}, `s.yaml:\d: env cannot have KUBECONFIG`, refused},
	} {
		for _, head := range []string{strict, ""} {
			g, given := NewWithT(t), files{}
			for name, text := range c.files {
				given[name] = text
			}
			given["s.yaml"] = head + given["s.yaml"]
			s, err := given.load(t, c.options)
			switch {
			case c.message != "" && head == strict, c.inClusterLoader2 == refused:
				g.Expect(err).To(MatchError(MatchRegexp(c.message)), "%q", given)
			case c.inClusterLoader2 == warned:
				g.Expect(s, err).To(HaveField("Warnings", ConsistOf(MatchRegexp(c.message))), "%q", given)
			default:
				g.Expect(s, err).To(HaveField("Warnings", BeEmpty()), "%q", given)
			}
		}
	}
}
