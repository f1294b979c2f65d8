package cli

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/scenarios"
)

const released = "../testdata/released"

var record = flag.Bool("record", false, "add the names of this version to those that are released")

// names is a set of lines, each of which is something that a script or a scenario may spell.
type names map[string]bool

func (n names) add(words ...any) { n[strings.TrimSpace(fmt.Sprintln(words...))] = true }

func (n names) addCommand(path string, command *cobra.Command) {
	n.add("command", path)
	command.LocalFlags().VisitAll(func(f *pflag.Flag) { n.addFlag(path, f) })
	command.InheritedFlags().VisitAll(func(f *pflag.Flag) { n.addFlag(path, f) })
	for _, child := range command.Commands() {
		n.addCommand(path+" "+child.Name(), child)
	}
}

func (n names) addFlag(path string, f *pflag.Flag) {
	n.add("flag", path, "--"+f.Name)
	if f.Shorthand != "" {
		n.add("flag", path, "-"+f.Shorthand)
	}
}

// addKeys names the keys of each definition once, wherever it is used.
func (n names) addKeys(path string, schema *jsonschema.Schema) {
	if schema == nil {
		return
	}
	for key, value := range schema.Properties {
		n.add("key", path+"."+key)
		n.addKeys(path+"."+key, value)
	}
	for _, inner := range slices.Concat(schema.AnyOf, schema.OneOf, []*jsonschema.Schema{schema.Items, schema.AdditionalProperties}) {
		n.addKeys(path, inner)
	}
	for name, definition := range schema.Definitions {
		n.addKeys(name, definition)
	}
}

func (n names) addParams(path string, t reflect.Type) {
	switch t = userfile.Elem(t); t.Kind() {
	case reflect.Slice, reflect.Map:
		n.addParams(path, t.Elem())
	case reflect.Struct:
		for _, field := range userfile.Fields(t) {
			n.add("param", path+"."+field.Key)
			n.addParams(path+"."+field.Key, field.Type)
		}
	}
}

func currentNames(t *testing.T) names {
	n := names{}
	n.addCommand("plimsoll", newRootCommand(&app{}))
	loader := &cobra.Command{}
	new(loaderFlags).register(loader)
	n.addCommand("plimsoll --testconfig", loader)
	for command, formats := range map[string][]string{"report": render.Formats(), "compare": render.ComparisonFormats(), "trend": render.HistoryFormats()} {
		for _, format := range formats {
			n.add("format", command, format)
		}
	}
	for _, name := range scenarios.Bundled() {
		n.add("scenario", name)
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal([]byte(wantOutput(t, 0, "", "schema")), &schema); err != nil {
		t.Fatal(err)
	}
	n.addKeys("scenario", &schema)
	for _, method := range scenarios.Methods() {
		n.add("method", method.Name)
		for _, action := range method.Actions {
			n.add("action", method.Name, action)
		}
		if config := method.ConfigType(); config != nil && method.Skip == "" {
			n.addParams(method.Name, config)
		}
		for _, metric := range method.Metrics {
			for _, name := range metric.Names() {
				n.add("metric", method.Name, name, metric.Unit)
			}
		}
	}
	return n
}

func TestReleasedNamesRemain(t *testing.T) {
	t.Parallel()
	path := filepath.Join(released, "names.txt")
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	current := currentNames(t)
	for line := range strings.Lines(string(text)) {
		if name := strings.TrimSpace(line); !current[name] {
			t.Errorf("this is released, and gone: %s", name)
		}
	}
	if *record && !t.Failed() {
		if err := os.WriteFile(path, []byte(strings.Join(slices.Sorted(maps.Keys(current)), "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	}
}

func TestReleasedReportsOpenWhole(t *testing.T) {
	t.Parallel()
	for name, verdict := range map[string]string{"smoke": "PASS", "lease-churn": "PASS", "failed": "FAIL", "killed": "INCONCLUSIVE"} {
		path := filepath.Join(released, "reports", name+".json")
		wantOutput(t, 0, "^"+verdict, "report", path)
		wantOpensWhole(t, path)
	}
}

// wantKept lets a later version add keys, but neither drop nor change one.
func wantKept(t *testing.T, path string, stored, read any) {
	t.Helper()
	switch stored := stored.(type) {
	case map[string]any:
		entries, _ := read.(map[string]any)
		for key, value := range stored {
			wantKept(t, path+"."+key, value, entries[key])
		}
	case []any:
		items, _ := read.([]any)
		if len(items) != len(stored) {
			t.Fatalf("%s had %d items, and has %d", path, len(stored), len(items))
		}
		for i, item := range stored {
			wantKept(t, fmt.Sprintf("%s[%d]", path, i), item, items[i])
		}
	default:
		if stored != read {
			t.Errorf("%s was %v, and is %v", path, stored, read)
		}
	}
}
