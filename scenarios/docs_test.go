package scenarios

import (
	"cmp"
	"encoding/json"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/scenarios/internal/reference"
)

var update = flag.Bool("update", false, "write the generated docs anew")

func TestGeneratedDocsAreCurrent(t *testing.T) {
	schema, err := Schema(Methods())
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"../docs/reference.md":         reference.Catalog{Methods: Methods(), Bundled: bundledFiles()}.Markdown(),
		"../docs/scenario.schema.json": string(schema),
	} {
		if *update {
			writeDocFile(t, path, want)
		}
		if got, err := os.ReadFile(path); err != nil || string(got) != want {
			t.Errorf("%s is stale: run make reference", path)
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

var (
	yamlBlock      = regexp.MustCompile("(?ms)^```yaml\n(.*?)^```")
	namedBlock     = regexp.MustCompile(`^# (\S+\.yaml)\n`)
	readerSupplies = regexp.MustCompile(`(?:manifest|object template) (.*): no such file`)
)

// A block that starts with "# NAME.yaml" is a file for the scenarios of its page.
func TestScenariosInTheDocsAreValid(t *testing.T) {
	t.Parallel()
	checked := 0
	err := filepath.WalkDir("..", func(page string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(page) != ".md" {
			return err
		}
		text, err := os.ReadFile(page)
		dir, blocks := t.TempDir(), yamlBlock.FindAllStringSubmatch(string(text), -1)
		for _, block := range blocks {
			if name := namedBlock.FindStringSubmatch(block[1]); name != nil {
				writeDocFile(t, filepath.Join(dir, name[1]), block[1])
			}
		}
		for i, block := range blocks {
			if !strings.HasPrefix(namedBlock.ReplaceAllString(block[1], ""), "apiVersion: plimsoll/") {
				continue
			}
			checked++
			if scenario, err := loadExample(t, dir, block[1]); err != nil {
				t.Errorf("%s, YAML block %d: %v", page, i+1, err)
			} else if err := matchesSchema(t, scenario); err != nil || len(scenario.Warnings()) > 0 {
				t.Errorf("%s, YAML block %d: warnings %q; schema: %v", page, i+1, scenario.Warnings(), err)
			}
		}
		return err
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d scenarios: %v", checked, err)
	}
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

func validateJSON(t *testing.T, text []byte) error {
	var schema jsonschema.Schema
	var document any
	schemaText, err := Schema(Methods())
	if err != nil || json.Unmarshal(schemaText, &schema) != nil || json.Unmarshal(text, &document) != nil {
		t.Fatalf("the schema or the document is not JSON: %v", err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	return resolved.Validate(document)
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
