package reference

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/expand"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// Markdown returns the manual's reference page.
func (c Catalog) Markdown() string {
	out := &strings.Builder{}
	out.WriteString("# Reference\n\nThis page has every key, metric and exact rule. `make reference` makes it from the code, and `plimsoll explain NAME` prints any part.\n\n" +
		"[Scenario keys](#scenario-keys) · [Methods](#methods) · [Skipped methods](#skipped-methods) · " +
		"[Bundled scenarios](#bundled-scenarios) · [Other topics](#other-topics) · [Limits](#limits)\n\n## Scenario keys\n")
	for _, s := range sections() {
		fmt.Fprintf(out, "\n### `%s`\n\n%s\n", s.name, escape(s.doc))
		table(out, s.keys, "Key", "Type", "Meaning")
		out.WriteString(rules(s.name))
	}

	out.WriteString("\n## Methods\n")
	var skipped [][]string
	for _, method := range byName(c.Methods) {
		if method.Skip != "" {
			skipped = append(skipped, []string{method.Name, method.Skip})
			continue
		}
		fmt.Fprintf(out, "\n### %s\n\n%s\n\nPass rule: %s\n\n%s\n", method.Name, escape(method.Summary), escape(cmp.Or(method.PassRule, "none.")), usage(method))
		table(out, paramRows(method), "Param", "Type", "Meaning")
		table(out, metricRows(method), "Metric", "Unit", "Better", "Meaning")
		out.WriteString(rules(method.Name))
	}
	out.WriteString("\n## Skipped methods\n\nA scenario may name these. They are reported as `skipped`.\n")
	table(out, skipped, "Method", "Reason")

	out.WriteString("\n## Bundled scenarios\n")
	for _, name := range source.BundledNames(c.Bundled) {
		about := c.about(name)
		fmt.Fprintf(out, "\n### %s\n\n%s\n", name, escape(about.Description))
		table(out, variableRows(about), "Variable", "Default")
	}

	out.WriteString("\n## Other topics\n")
	for _, name := range c.otherTopics() {
		fmt.Fprintf(out, "\n### %s\n%s", name, rules(name))
	}

	out.WriteString("\n## Limits\n\nInput past a limit is refused before any cluster starts.\n\n| What | Limit |\n|---|---|\n")
	for _, limit := range []struct {
		what  string
		value int
		unit  string
	}{
		{"A scenario, module or object template", expand.MaxSource >> 20, " MiB"},
		{"A manifest or overrides file", userfile.MaxYAMLSize >> 20, " MiB"},
		{"All manifest files together", source.MaxManifestSize >> 20, " MiB"},
		{"Output of the scenario with its modules, or of one object template", expand.MaxOutput >> 20, " MiB"},
		{"Loop turns, and the words of the actions in them", expand.MaxWork, ""},
		{"Keys and values of the scenario with its modules, with aliases expanded", source.MaxScenarioValues, ""},
		{"Keys and values of one manifest or overrides file", userfile.MaxValues, ""},
		{"Keys and values of all manifest files together", source.MaxManifestValues, ""},
		{"Depth of modules", plan.MaxModuleDepth, ""},
		{"Uses of modules", plan.MaxModules, ""},
		{"Steps", plan.MaxSteps, ""},
		{"Namespaces", steps.MaxNamespaces, ""},
		{"The rate of a requests or churn step, per second", steps.MaxRate, ""},
		{"The watchers of a requests step", steps.MaxWatchers, ""},
		{"Objects that all phases ask for", steps.MaxObjects, ""},
	} {
		fmt.Fprintf(out, "| %s | %d%s |\n", limit.what, limit.value, limit.unit)
	}
	return out.String()
}

// table writes its first column as code.
func table(out *strings.Builder, rows [][]string, headings ...string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(out, "\n| %s |\n%s|\n", strings.Join(headings, " | "), strings.Repeat("|---", len(headings)))
	for _, row := range rows {
		fmt.Fprintf(out, "| `%s` |", row[0])
		for _, cell := range row[1:] {
			fmt.Fprintf(out, " %s |", escape(cell))
		}
		out.WriteString("\n")
	}
}

func escape(text string) string {
	return strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`, "\n", " ").Replace(text)
}
