package scenarios

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/testing/manual"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/scenarios/internal/reference"
)

var update = flag.Bool("update", false, "write the generated docs anew")

func TestGeneratedDocsAreCurrent(t *testing.T) {
	schema, err := Schema(Methods())
	if err != nil {
		t.Fatal(err)
	}
	const folder = "../docs/reference"
	want := map[string]string{filepath.FromSlash("../docs/scenario.schema.json"): string(schema)}
	for name, text := range referencePages() {
		want[filepath.Join(folder, name)] = text
	}
	if *update {
		if err := os.RemoveAll(folder); err != nil {
			t.Fatal(err)
		}
		for path, text := range want {
			writeDocFile(t, path, text)
		}
	}

	for path, text := range want {
		if got, err := os.ReadFile(path); err != nil || string(got) != text {
			t.Errorf("%s is stale: run make reference", path)
		}
	}
	stored, _ := filepath.Glob(folder + "/*/*") // the pattern is valid
	for _, path := range stored {
		if want[path] == "" {
			t.Errorf("%s describes nothing that exists: run make reference", path)
		}
	}
}

func referencePages() map[string]string {
	return reference.Catalog{Methods: Methods(), Bundled: bundledFiles()}.Markdown()
}

// Other tests load each example, and parse each command.
func TestEveryReferencePageOpensWithAnExample(t *testing.T) {
	t.Parallel()
	for path, text := range referencePages() {
		opening, _, _ := strings.Cut(text, "\n## ")
		example := firstExample.FindString(opening)
		folder, name, _ := strings.Cut(strings.TrimSuffix(path, ".md"), "/")
		subject := map[string]string{"methods": "method: " + name, "steps": name + ":", "scenarios": "run " + name}[folder]
		if example == "" || !strings.Contains(example, subject) {
			t.Errorf("%s does not open with an example of its subject: write one in internal/reference/rules/%[1]s", path)
		}
	}
}

var firstExample = regexp.MustCompile("(?s)```(?:yaml|sh)\n.*?```")

// After a renaming, the rules under the old name would be shown nowhere.
func TestEveryRuleFileHasAPage(t *testing.T) {
	t.Parallel()
	pages := referencePages()
	files, _ := fs.Glob(os.DirFS("internal/reference/rules"), "*/*") // the pattern is valid
	if len(files) == 0 {
		t.Fatal("there are no rules")
	}
	for _, file := range files {
		if pages[file] == "" {
			t.Errorf("rules/%s is named after nothing that exists", file)
		}
	}
}

func writeDocFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
}

var readerSupplies = regexp.MustCompile(`(?:manifest|object template) (.*): no such file`)

func TestTheYAMLInTheManualIsValid(t *testing.T) {
	t.Parallel()
	checked := 0
	for _, page := range manual.Pages(t, "..") {
		dir := t.TempDir()
		for _, block := range page.Blocks {
			if block.File != "" {
				writeDocFile(t, filepath.Join(dir, block.File), block.Text)
			}
		}
		for _, block := range page.Blocks {
			if block.Language != "yaml" {
				continue
			}
			checked++
			if err := checkYAML(t, dir, page, block); err != nil {
				t.Errorf("%s:%d: %v", page.Path, block.Line, err)
			}
		}
	}
	if checked == 0 {
		t.Fatal("the manual has no YAML")
	}
}

func TestMistakesInTheManualsYAMLAreFound(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"- {method: LeaseCount, params: {cuont: 1}}\n":                "cuont",
		"record: [{apiVersion: v1, kidn: Pod}]\n":                     "kidn",
		"nodeSelector: {}\ntoleration: []\n":                          "toleration",
		"- uses: plimsoll/plimsoll@main\n  with: {senario: a}\n": "senario",
	} {
		if err := checkYAML(t, t.TempDir(), manual.Page{}, manual.Block{Text: text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

// checkYAML takes a block for a scenario, or a part of one, unless it is plainly something else.
func checkYAML(t *testing.T, dir string, page manual.Page, block manual.Block) error {
	const header = "apiVersion: plimsoll/v1\n"
	text := block.Text
	switch {
	case strings.Contains(text, header):
	case block.File == "policy.yaml":
		_, err := compare.ReadPolicy(filepath.Join(dir, block.File))
		return err
	case block.File != "": // it is checked with the scenario that reads it
		if !slices.ContainsFunc(page.Blocks, func(b manual.Block) bool {
			return strings.Contains(b.Text, header) && strings.Contains(b.Text, block.File)
		}) {
			return fmt.Errorf("no scenario of the page reads %s", block.File)
		}
		return nil
	case strings.HasPrefix(text, "nodeSelector:"):
		return yaml.UnmarshalStrict([]byte(text), &corev1.PodSpec{})
	case strings.HasPrefix(text, "- uses:"):
		return checkActionInputs(text)
	case strings.HasPrefix(text, "- "):
		text = header + "measurements:\n" + text
	default:
		text = header + text
	}
	if text != block.Text && !strings.Contains(text, "\nsteps:") {
		text += "steps: [{sleep: 1s}]\n"
	}
	scenario, err := loadExample(t, dir, text)
	if err != nil {
		return err
	}
	if warnings := scenario.Warnings(); len(warnings) > 0 {
		return fmt.Errorf("it has warnings: %q", warnings)
	}
	return matchesSchema(t, scenario)
}

func checkActionInputs(text string) error {
	var steps []struct{ With map[string]string }
	var action struct{ Inputs map[string]json.RawMessage }
	data, err := os.ReadFile("../action.yml")
	if err = errors.Join(err, yaml.Unmarshal(data, &action), yaml.Unmarshal([]byte(text), &steps)); err != nil {
		return err
	}
	for input := range steps[0].With {
		if action.Inputs[input] == nil {
			return fmt.Errorf("the action has no input %q", input)
		}
	}
	return nil
}

// loadExample stands a ConfigMap in for each manifest that the page leaves to its reader.
func loadExample(t *testing.T, dir, text string) (*Scenario, error) {
	path := filepath.Join(dir, "example.yaml")
	writeDocFile(t, path, text)
	var options LoadOptions
	if strings.Contains(text, "realNodes") {
		options.Cluster.Provider = clusters.Kind
	}
	if _, err := Load(path, options); err != nil {
		for _, missing := range readerSupplies.FindAllStringSubmatch(err.Error(), -1) {
			writeDocFile(t, missing[1], "{apiVersion: v1, kind: ConfigMap, metadata: {name: example}}")
		}
	}
	return Load(path, options)
}

func matchesSchema(t *testing.T, scenario *Scenario) error {
	text, err := scenario.Render("json")
	if err != nil {
		t.Fatal(err)
	}
	return validateJSON(t, text)
}

var resolvedSchema = sync.OnceValues(func() (*jsonschema.Resolved, error) {
	var schema jsonschema.Schema
	text, err := Schema(Methods())
	if err = errors.Join(err, json.Unmarshal(text, &schema)); err != nil {
		return nil, err
	}
	return schema.Resolve(nil)
})

func validateJSON(t *testing.T, text []byte) error {
	var document any
	schema, err := resolvedSchema()
	if err = errors.Join(err, json.Unmarshal(text, &document)); err != nil {
		t.Fatal(err)
	}
	return schema.Validate(document)
}

func TestTheSchemaCatchesMistakes(t *testing.T) {
	t.Parallel()
	const good = `{"steps": [{"sleep": "1m30s"}, {"measurements": [{"method": "LeaseCount", "params": {"namespace": "a", "count": 1}}]}]}`
	if err := validateJSON(t, []byte(good)); err != nil {
		t.Fatal(err)
	}
	for right, wrong := range map[string]string{"sleep": "slep", `"1m30s"`: "90", "1m30s": "90", "LeaseCount": "LeaseCuont", "count": "cuont", `"a"`: "[]"} {
		if validateJSON(t, []byte(strings.Replace(good, right, wrong, 1))) == nil {
			t.Errorf("the schema takes %s for %s", wrong, right)
		}
	}
}

func TestEveryMethodIsExplained(t *testing.T) {
	t.Parallel()
	overview, err := Explain("", Methods())
	if err != nil {
		t.Fatal(err)
	}
	for _, method := range Methods() {
		text, err := Explain(strings.ToLower(method.Name), Methods())
		if err != nil || !strings.Contains(text, cmp.Or(method.Skip, method.Summary)) || !strings.Contains(overview, method.Name) {
			t.Errorf("%s: got %q and %v", method.Name, text, err)
		}
	}
}

func TestExplainPrintsAPageForATerminal(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"leasecount": "`maxRenewalAge` brings the expiry forward",
		"apply":      "\n    - apply: {path: web.yaml}\n",
		"Compare":    "\nHow a metric is judged\n",
		"churn":      "\nLoad says how the step chooses its objects.\n",
		"limits":     "In the manual: docs/reference/topics/limits.md\n",
		"":           "Steps:\n  phases  apply  ",
	} {
		text, err := Explain(name, Methods())
		if err != nil || !strings.Contains(text, want) || strings.Contains(text, "```") {
			t.Errorf("%q lacks %q, or has a code fence: %v\n%s", name, want, err, text)
		}
	}
}
