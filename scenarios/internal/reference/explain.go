package reference

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// Catalog is what there is to explain.
type Catalog struct {
	Methods []framework.Method
	// Bundled is as in [plan.Options].
	Bundled fs.FS
}

// Topics lists the names that [Catalog.Explain] takes.
func (c Catalog) Topics() []string {
	topics := append(source.BundledNames(c.Bundled), c.otherTopics()...)
	for _, method := range byName(c.Methods) {
		topics = append(topics, method.Name)
	}
	for _, s := range sections() {
		topics = append(topics, s.name)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Explain describes a method, a bundled scenario, a part of the format or another topic, or with no name lists them all.
func (c Catalog) Explain(name string) (string, error) {
	if name == "" {
		return c.overview(), nil
	}
	var parts []string
	for _, method := range byName(c.Methods) {
		if strings.EqualFold(method.Name, name) {
			parts = append(parts, explainMethod(method))
		}
	}
	for _, bundled := range source.BundledNames(c.Bundled) {
		if strings.EqualFold(bundled, name) {
			parts = append(parts, c.explainScenario(bundled))
		}
	}
	for _, s := range sections() {
		if strings.EqualFold(s.name, name) {
			parts = append(parts, s.name+": "+s.doc+"\n"+columns("Keys", s.keys)+plainRules(s.name))
		}
	}
	for _, topic := range c.otherTopics() {
		if strings.EqualFold(topic, name) {
			parts = append(parts, topic+":\n"+plainRules(topic))
		}
	}
	if len(parts) == 0 {
		return "", fmt.Errorf("nothing is named %q%s", name, userfile.Hint(name, c.Topics()))
	}
	return strings.Join(parts, "\n"), nil
}

func (c Catalog) overview() string {
	var scenarios, methods [][]string
	var skipped, parts []string
	for _, name := range source.BundledNames(c.Bundled) {
		summary, _, _ := strings.Cut(c.about(name).Description, ". ")
		scenarios = append(scenarios, []string{name, summary})
	}
	for _, method := range byName(c.Methods) {
		if method.Skip == "" {
			methods = append(methods, []string{method.Name, method.Summary})
		} else {
			skipped = append(skipped, method.Name)
		}
	}
	for _, s := range sections() {
		parts = append(parts, s.name)
	}
	return "For more on any of these, run: plimsoll explain NAME\n" + columns("Bundled scenarios", scenarios) + columns("Methods", methods) +
		columns("Methods that are known, but reported as skipped", wrapped(skipped)) + columns("Parts of a scenario file", wrapped(parts)) +
		columns("Other topics", wrapped(c.otherTopics()))
}

func explainMethod(method framework.Method) string {
	if method.Skip != "" {
		return method.Name + " is reported as skipped: " + method.Skip + "\n"
	}
	return fmt.Sprintf("%s: %s\n\nPass rule: %s\n%s\n", method.Name, method.Summary, cmp.Or(method.PassRule, "none."), usage(method)) +
		columns("Params", paramRows(method)) + columns("Metrics (unit, which way is better)", metricRows(method)) + plainRules(method.Name)
}

func (c Catalog) about(name string) plan.About {
	return plan.Describe(name, plan.Options{Methods: c.Methods, Bundled: c.Bundled})
}

func (c Catalog) explainScenario(name string) string {
	about := c.about(name)
	return fmt.Sprintf("%s: %s\n", name, about.Description) + columns("Variables, for --set (default)", variableRows(about)) +
		fmt.Sprintf("\nRun it:  plimsoll run %s\nRead it: plimsoll render %[1]s\n", name)
}

func variableRows(about plan.About) [][]string {
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(about.Variables)) {
		rows = append(rows, []string{name, about.Variables[name]})
	}
	return rows
}

func columns(title string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, "  "+strings.Join(row, "\t"))
	}
	table.Flush()
	return "\n" + title + ":\n" + out.String()
}

// wrapped makes rows of one cell that fit a terminal.
func wrapped(words []string) [][]string {
	const width = 100
	var rows [][]string
	for _, word := range words {
		if last := len(rows) - 1; last >= 0 && len(rows[last][0])+len(word) < width {
			rows[last][0] += "  " + word
		} else {
			rows = append(rows, []string{word})
		}
	}
	return rows
}
