package reports_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/reporttest"
	"github.com/plimsoll/plimsoll/reports/store"
)

const schemaFile = "report.schema.json"

var update = flag.Bool("update", false, "rewrite "+schemaFile+" from the model")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// modelComments maps "Type" and "Type.Field" to their doc comments.
func modelComments() map[string]string {
	comments := map[string]string{}
	for _, path := range must(filepath.Glob("*.go")) {
		for _, declaration := range must(parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)).Decls {
			group, ok := declaration.(*ast.GenDecl)
			if !ok || group.Tok != token.TYPE {
				continue
			}
			spec := group.Specs[0].(*ast.TypeSpec)
			comments[spec.Name.Name] = group.Doc.Text()
			if fields, ok := spec.Type.(*ast.StructType); ok {
				for _, field := range fields.Fields.List {
					for _, name := range field.Names {
						comments[spec.Name.Name+"."+name.Name] = field.Doc.Text()
					}
				}
			}
		}
	}
	return comments
}

// describe adds the model's comments, and allows unknown keys, since a version may gain fields.
func describe(schema *jsonschema.Schema, of reflect.Type, comments map[string]string) {
	switch {
	case of.Kind() == reflect.Pointer:
		describe(schema, of.Elem(), comments)
	case of.Kind() == reflect.Slice:
		schema.Type, schema.Types = "array", nil
		describe(schema.Items, of.Elem(), comments)
	case of.Kind() == reflect.Struct && of != reflect.TypeFor[time.Time]():
		schema.AdditionalProperties = nil
		for i := range of.NumField() {
			field := of.Field(i)
			if field.Tag.Get("json") == "-" {
				continue
			}
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			describe(schema.Properties[key], field.Type, comments)
			schema.Properties[key].Description = strings.Join(strings.Fields(comments[of.Name()+"."+field.Name]), " ")
		}
	}
}

func TestSchemaMatchesTheModel(t *testing.T) {
	schema := must(jsonschema.For[reports.Report](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[time.Time]():         {Type: "string", Format: "date-time"},
		reflect.TypeFor[reports.Verdict]():   {Type: "string", Enum: []any{reports.Pass, reports.Fail, reports.Inconclusive, reports.Skipped}},
		reflect.TypeFor[reports.Direction](): {Type: "string", Enum: []any{reports.Lower, reports.Higher, reports.Neutral}},
	}}))
	describe(schema, reflect.TypeFor[reports.Report](), modelComments())
	schema.Schema, schema.Title = "https://json-schema.org/draft/2020-12/schema", "Plimsoll report"
	schema.Description = "The outcome of one run. Lengths of time are in seconds. A metric with no evidence is left out, never zero."
	schema.Properties["schemaVersion"].Enum = []any{reports.SchemaVersion}
	want := append(must(json.MarshalIndent(schema, "", "  ")), '\n')
	if *update {
		if err := os.WriteFile(schemaFile, want, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if got := bytes.ReplaceAll(must(os.ReadFile(schemaFile)), []byte("\r"), nil); !bytes.Equal(got, want) {
		t.Errorf("%s is out of date: run go test ./reports -run TestSchemaMatchesTheModel -update", schemaFile)
	}
}

func TestSchemaTellsReportsFromOtherJSON(t *testing.T) {
	var schema jsonschema.Schema
	if err := json.Unmarshal(must(os.ReadFile(schemaFile)), &schema); err != nil {
		t.Fatal(err)
	}
	resolved := must(schema.Resolve(nil))
	validate := func(text string) error {
		var value any
		if err := json.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		return resolved.Validate(value)
	}
	encode := func(r *reports.Report) string {
		var b strings.Builder
		if err := store.Encode(&b, r); err != nil {
			t.Fatal(err)
		}
		return b.String()
	}
	full := encode(reporttest.Troubled("text"))
	for name, text := range map[string]string{
		"every field":      full,
		"a run just begun": encode(&reports.Report{Verdict: reports.Inconclusive}),
		"a real run":       string(must(os.ReadFile("testdata/v1/report.json"))),
	} {
		if err := validate(text); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	for old, planted := range map[string]string{
		`"verdict": "fail"`:  `"verdict": "good"`,
		`"schemaVersion": 1`: `"schemaVersion": 2`,
		`"value": 2,`:        `"value": "2",`,
		`"better": "lower"`:  `"better": "up"`,
		`"scenario":`:        `"name":`,
	} {
		if validate(strings.Replace(full, old, planted, 1)) == nil {
			t.Errorf("a report with %s is valid", planted)
		}
	}
}
