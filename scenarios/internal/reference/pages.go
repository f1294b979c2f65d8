package reference

import (
	"cmp"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/expand"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// The folders under docs/reference, and under rules.
const (
	fileFolder    = "file"
	stepFolder    = "steps"
	methodFolder  = "methods"
	bundledFolder = "scenarios"
	topicFolder   = "topics"
)

// Catalog is what there is to explain.
type Catalog struct {
	Methods []framework.Method
	// Bundled is as in [plan.Options].
	Bundled fs.FS
}

// page is one subject of the reference. The manual and `plimsoll explain` show its fields in this order.
type page struct {
	folder, name string
	summary      string
	// opening is Markdown with the page's first example.
	opening string
	// facts are short paragraphs of plain text, such as a method's pass rule.
	facts  []string
	tables []table
	// rules is Markdown with headings.
	rules string
}

// table holds plain text. Its first column is a name, such as a key.
type table struct {
	title    string
	headings []string
	rows     [][]string
}

func (p page) path() string { return path.Join(p.folder, p.name+".md") }

func newPage(folder, name, summary string, tables ...table) page {
	p := page{folder: folder, name: name, summary: summary}
	p.opening, p.rules = readRules(folder, name)
	p.tables = slices.DeleteFunc(tables, func(t table) bool { return len(t.rows) == 0 })
	return p
}

// pages lists every page. A skipped method has none.
func (c Catalog) pages() []page { return c.pagesWhere(func(string) bool { return true }) }

// pagesWhere makes only the pages whose names are wanted, as the page of a bundled scenario has to load that scenario.
func (c Catalog) pagesWhere(wanted func(name string) bool) []page {
	var pages []page
	for _, s := range sections() {
		if wanted(s.name) {
			pages = append(pages, newPage(s.folder, s.name, s.doc, table{"Keys", []string{"Key", "Type", "Meaning"}, s.keys}))
		}
	}
	for _, method := range byName(c.Methods) {
		if method.Skip == "" && wanted(method.Name) {
			pages = append(pages, methodPage(method))
		}
	}
	for _, name := range source.BundledNames(c.Bundled) {
		if wanted(name) {
			pages = append(pages, c.bundledPage(name))
		}
	}
	for _, name := range ruleNames(topicFolder) {
		if wanted(name) {
			pages = append(pages, topicPage(name))
		}
	}
	return pages
}

func inFolder(pages []page, folder string) []page {
	return slices.DeleteFunc(slices.Clone(pages), func(p page) bool { return p.folder != folder })
}

func (c Catalog) skippedMethods() []framework.Method {
	return slices.DeleteFunc(byName(c.Methods), func(m framework.Method) bool { return m.Skip == "" })
}

func methodPage(method framework.Method) page {
	p := newPage(methodFolder, method.Name, method.Summary,
		table{"Params", []string{"Param", "Type", "Meaning"}, paramRows(method)},
		table{"Metrics", []string{"Metric", "Unit", "Better", "Meaning"}, metricRows(method)})
	p.facts = []string{"Pass rule: " + cmp.Or(method.PassRule, "none."), usage(method)}
	return p
}

func (c Catalog) bundledPage(name string) page {
	about := plan.Describe(name, plan.Options{Methods: c.Methods, Bundled: c.Bundled})
	variables := table{title: "Variables, for --set", headings: []string{"Variable", "Default"}}
	for _, variable := range slices.Sorted(maps.Keys(about.Variables)) {
		variables.rows = append(variables.rows, []string{variable, about.Variables[variable]})
	}
	p := newPage(bundledFolder, name, about.Description, variables)
	p.opening = "```sh\nplimsoll run " + name + "\nplimsoll render " + name + "   # prints the scenario\n```"
	return p
}

// topicPage takes its summary from the first paragraph of its file.
func topicPage(name string) page {
	p := newPage(topicFolder, name, "")
	p.summary, p.opening, _ = strings.Cut(p.opening, "\n\n")
	if name == "limits" {
		p.tables = []table{inputLimits()}
	}
	return p
}

func inputLimits() table {
	mebibytes := func(bytes int) string { return strconv.Itoa(bytes>>20) + " MiB" }
	return table{"Limits on input", []string{"Limit", "On"}, [][]string{
		{mebibytes(expand.MaxSource), "The size of a scenario, a module or an object template"},
		{mebibytes(userfile.MaxYAMLSize), "The size of a manifest or an overrides file"},
		{mebibytes(source.MaxManifestSize), "The size of all manifest files together"},
		{mebibytes(expand.MaxOutput), "The expanded size of the scenario with its modules, or of one object template"},
		{strconv.Itoa(expand.MaxWork), "The work of a template: the turns of its loops, and the words of the actions in those loops"},
		{strconv.Itoa(source.MaxScenarioValues), "The keys and values of the scenario with its modules, after aliases are expanded"},
		{strconv.Itoa(userfile.MaxValues), "The keys and values of one manifest or overrides file"},
		{strconv.Itoa(source.MaxManifestValues), "The keys and values of all manifest files together"},
		{strconv.Itoa(plan.MaxModuleDepth), "How deeply modules are nested"},
		{strconv.Itoa(plan.MaxModules), "How often modules are used"},
		{strconv.Itoa(plan.MaxSteps), "The number of steps"},
		{strconv.Itoa(steps.MaxNamespaces), "The number of namespaces"},
		{strconv.Itoa(steps.MaxRate), "The rate of a requests or churn step, per second"},
		{strconv.Itoa(steps.MaxWatchers), "The watchers of a requests step"},
		{strconv.Itoa(steps.MaxObjects), "The objects that all phases ask for"},
	}}
}

func firstSentence(text string) string {
	sentence, _, _ := strings.Cut(text, ". ")
	return strings.TrimSuffix(sentence, ".") + "."
}
