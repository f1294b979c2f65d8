package expand

import (
	"crypto/sha256"
	"encoding/binary"
	oldrand "math/rand"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

func run(source string, variables map[string]any) (*Output, error) {
	t, err := Parse("f", []byte(source))
	if err != nil {
		return nil, err
	}
	outside := Outside{}
	outside.Add(variables)
	return t.Render(Input{
		Variables: variables, Outside: outside, Random: rand.New(rand.NewPCG(1, 2)),
		Include: func(path string, _ bool) ([]byte, error) { return []byte("from: " + path), nil },
	})
}

func parsed(source string, variables map[string]any) (*userfile.Node, error) {
	out, err := run(source, variables)
	if err != nil {
		return nil, err
	}
	documents, err := out.Parse(userfile.Parser{})
	if err != nil {
		return nil, err
	}
	out.Fill(documents[0])
	return documents[0], nil
}

func TestFunctions(t *testing.T) {
	t.Parallel()
	variables := map[string]any{"Zero": 0, "Off": false, "Blank": "", "Big": 1e6, "Text": "12"}
	for source, want := range map[string]string{
		`{{AddInt 1 2.5 "3"}} {{AddFloat 1 2.5}} {{MultiplyInt 0.5 10}} {{MultiplyFloat 0.5 3}}`:                      "6 3.5 5 1.5",
		`{{SubtractInt 1 2.9}} {{SubtractFloat 1 0.25}} {{DivideInt -7 2}} {{DivideFloat 7 2}}`:                       "-1 0.75 -3 3.5",
		`{{MaxInt 1}} {{MaxFloat 1 2.5}} {{MinInt 4 .Text 3.9}} {{MinFloat 1 0.5}} {{Mod -7.9 3}} {{Ceil 1.1}}`:       "1 2.5 3 0.5 -1 2",
		`{{DefaultParam .Zero 1}} {{DefaultParam .Off true}} [{{DefaultParam .Blank "x"}}] {{DefaultParam .No 1}}`:    "0 false [] 1",
		`{{if DefaultParam .No nil}}a{{else}}b{{end}} {{.No}} {{IfThenElse .Off "a" "b"}}`:                            "b <no value> b",
		`{{Loop 3}} {{SliceOfZeros 2}} {{Seq 1}} {{range $i := 2}}{{$i}}{{end}}`:                                      "[0 1 2] [0 0] [0] 01",
		`{{RandIntRange 5 5}} {{RandIntRange 7 2}} {{RandInt 0}} {{len (RandData 9)}}`:                                "5 7 0 9",
		`{{Concat "a" "B" | Lowercase}} {{StringSplit "a,b"}} {{IncludeFile "x"}} {{IncludeEmbedFile "y"}}`:           "ab [a b] from: x from: y",
		`{{.Big}} {{eq .Big 1000000}} {{lt 0.5 1}} {{ge .Text 9}} {{eq "a" "b" "a"}} {{ne .No ""}} {{eq .Off false}}`: "1000000 true true true true true true",
		`{{printf "%03d %.1f %s" 7 7 7}} {{define "t"}}<{{.}}>{{end}}{{template "t" 1}}`:                              "007 7.0 7 <1>",
	} {
		if out, err := run(source, variables); err != nil {
			t.Errorf("%s: %v", source, err)
		} else if string(out.text) != want {
			t.Errorf("%s: got %q, want %q", source, out.text, want)
		}
	}
}

func TestRandomFunctions(t *testing.T) {
	t.Parallel()
	out, err := run(`{{range Loop 200}}{{RandIntRange 1 3}}{{end}} {{RandDataWithSeed 20 "web-0"}}`, nil)
	if err != nil {
		t.Fatal(err)
	}
	digits, data, _ := strings.Cut(string(out.text), " ")
	if strings.Trim(digits, "123") != "" || !strings.Contains(digits, "1") || !strings.Contains(digits, "3") {
		t.Errorf("RandIntRange 1 3 gave %s", digits)
	}
	sum := sha256.Sum256([]byte("web-0"))
	random := oldrand.New(oldrand.NewSource(int64(binary.BigEndian.Uint64(sum[:8]))))
	for i := range 20 {
		if data[i] != alphabet[random.Intn(62)] {
			t.Fatalf("RandDataWithSeed gave %s", data)
		}
	}
}

func TestErrorsAndLimits(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]string{
		"\n{{DivideInt 1 0}}":         "f:2: {{DivideInt 1 0}}: division by zero",
		"\n\n{{Mod 1 0.5}}":           "f:3: {{Mod 1 0.5}}: division by zero",
		"{{AddInt .No 1}}":            "a variable with no value is not a number",
		"{{AddInt true}}":             `"true" is not a number`,
		"{{MultiplyInt 1e200 1e100}}": "too large",
		"{{SubtractInt 3 2 1}}":       "takes 2 arguments",
		"{{IfThenElse 1 2 3}}":        "not true or false",
		`{{slice "abc" 2 9}}`:         "out of range",
		"{{slice .No 1}}":             "neither text nor a list",
		"{{Loop -1}}":                 "negative",
		"\n{{DefaultParm .A 1}}":      `f:2: function "DefaultParm" not defined; did you mean "DefaultParam"?`,
		"{{if true}}":                 "has no {{end}}",
		"{{Loop 1e12}}":               "over the limit",
		"{{RandData 1e12}}":           "over the limit",
		"\n{{range 99999999999}}{{if 1}}{{if 1}}{{end}}{{end}}{{end}}":    "f:2: loops and template calls are over the limit",
		`{{define "a"}}{{template "a"}}{{end}}{{template "a"}}`:           "over the limit",
		`{{$s := "x"}}{{range 99}}{{$s = Concat $s $s}}{{end}}`:           "over the limit",
		`{{$s := "x"}}{{range 99}}{{$s = print $s $s}}{{end}}`:            "over the limit",
		`{{$s := "x"}}{{range 99}}{{$s = printf "%[1]s%[1]s" $s}}{{end}}`: "over the limit",
		"\n{{range 9999}}" + strings.Repeat("x", 1000) + "{{end}}":        "f:2: the template's output is over the limit",
		"{{print " + strings.Repeat("1 ", 300_000) + "}}":                 "over the limit",
		strings.Repeat("#", MaxSource+1):                                  "over the limit",
	} {
		if _, err := run(source, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.70q: got %v, want %s", source, err, want)
		}
	}
}

func TestPositionsAreTheSources(t *testing.T) {
	t.Parallel()
	root, err := parsed(`{{/* one
two */ -}}
{{range $i := Loop 3}}
k{{$i}}: 4
{{- end}}
{{if false}}
gone: 7
{{end}}{{"printed"}}: 8
quoted: {{YamlQuote "9\n\n\n" 0}}
{{IncludeFile "10"}}
last: 11`, nil)
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]int{"k0": 4, "k2": 4, "printed": 8, "quoted": 9, "from": 10, "last": 11} {
		if got := root.Get(key).At.Line; got != want {
			t.Errorf("%s is on line %d, want %d", key, got, want)
		}
	}
}

// FuzzValuesStayText puts a value in every kind of place, and expects the same shape, with the value in it.
func FuzzValuesStayText(f *testing.F) {
	for _, value := range []string{
		"a\nb: c", "a: b", "a, b", "x}, y: {z", "a #b", "*alias", "&anchor a", "!!binary a", "- a", "[a]", "|", "~", " a ", "it's", `a"b`, `a\n`,
		"a\n---\nb", "app in (a,b)", "{{.V}}", "a\u2028b", "\ue0000\ue001", "...", "plain", "A,B: c",
	} {
		f.Add(value)
	}
	const source = `plain: {{.V}}
flow: [{{.V}}, {k: {{.V}}}]
single: '{{.V}}'
double: "{{.V}}"
block: |-
  {{.V}}
# {{.V}}
joined: {{Concat "x" .V}}
quoted: {{YamlQuote .V 1}}
split: [{{range StringSplit .V}}x{{Lowercase .}}, {{end}}]
`
	f.Fuzz(func(t *testing.T, value string) {
		if value == "" || len(value) > 1000 || strings.ToValidUTF8(value, "") != value || strings.ContainsAny(value[:1], `"'`) {
			return
		}
		root, err := parsed(source, map[string]any{"V": value})
		if err != nil {
			t.Fatal(err)
		}
		flow := root.Get("flow").Children
		if len(root.Children) != 8 || len(flow) != 2 || len(flow[1].Children) != 1 || len(root.Get("split").Children) != strings.Count(value, ",")+1 {
			t.Fatalf("the shape changed: %s", root.JSON())
		}
		for _, n := range []*userfile.Node{root.Get("plain"), flow[0], flow[1].Get("k"), root.Get("single"), root.Get("double"), root.Get("block"), root.Get("quoted")} {
			if n.Text != value || len(n.Children) > 0 {
				t.Fatalf("the value changed: %s", root.JSON())
			}
		}
	})
}

func TestTheTemplatesOwnTextMayHaveStructure(t *testing.T) {
	t.Parallel()
	root, err := parsed(`{a: {{DefaultParam .No "[1, 2]"}}, b: {{printf "%q" .V}}}`, map[string]any{"V": "x: y"})
	if want := `{"a":[1,2],"b":"x: y"}`; err != nil || string(root.JSON()) != want {
		t.Errorf("got %s and %v, want %s", root.JSON(), err, want)
	}
}

func TestTextThatOnlyResemblesAValueMayHaveStructure(t *testing.T) {
	t.Parallel()
	root, err := parsed(`{a: {{DefaultParam .No "[1, 2]"}}, b: {{IfThenElse true "[3]" .V}}, c: {{.V}}}`, map[string]any{"V": "1, 2"})
	if want := `{"a":[1,2],"b":[3],"c":"1, 2"}`; err != nil || string(root.JSON()) != want {
		t.Errorf("got %s and %v, want %s", root.JSON(), err, want)
	}
}

func TestStructuralDataPrintsAValueAsYAML(t *testing.T) {
	t.Parallel()
	variables := map[string]any{"Flow": "{a: 1}", "Pair": "k: v", "Key": "app.kubernetes.io/name", "Map": map[string]any{"b": []any{"x: y"}}, "N": 2}
	root, err := parsed(`flow: {{StructuralData .Flow}}
text: {{.Flow}}
pair:
  {{.Pair | StructuralData}}
{{StructuralData .Key}}: {{StructuralData .N}}
map: {{StructuralData .Map}}`, variables)
	if want := `{"flow":{"a":1},"text":"{a: 1}","pair":{"k":"v"},"app.kubernetes.io/name":2,"map":{"b":["x: y"]}}`; err != nil || string(root.JSON()) != want {
		t.Errorf("got %s and %v, want %s", root.JSON(), err, want)
	}
}

// These are the names that ClusterLoader2 offers at its commit 4b34154, the last of them through its template library.
func TestEveryFunctionOfClusterLoader2IsKnown(t *testing.T) {
	t.Parallel()
	for name := range strings.FieldsSeq(`AddFloat AddInt Ceil Concat DefaultParam DivideFloat DivideInt IfThenElse IncludeEmbedFile IncludeFile
		Loop Lowercase MaxFloat MaxInt MinFloat MinInt Mod MultiplyFloat MultiplyInt RandData RandDataWithSeed RandInt RandIntRange
		Seq SliceOfZeros StringSplit SubtractFloat SubtractInt YamlQuote StructuralData`) {
		if _, err := Parse("f", []byte("{{"+name+" 1}}")); err != nil {
			t.Error(err)
		}
	}
	if out, err := run(`{{eq (RandDataWithSeed 9 .Seed) (RandDataWithSeed 9 "42")}}`, map[string]any{"Seed": 42}); err != nil || string(out.text) != "true" {
		t.Errorf("a seed of digits: %v", err)
	}
}

func TestAPartOfAValueStaysText(t *testing.T) {
	t.Parallel()
	variables := map[string]any{"V": "x\nb: <c>!", "Dashed": "a - b", "Format": "x\nb: c%%"}
	for action, want := range map[string]string{
		`slice .V 0 6`:                "x\nb: <",
		`Concat "y" (slice .V 1)`:     "y\nb: <c>!",
		`slice .Dashed 2`:             "- b",
		`printf "%.6s" .V`:            "x\nb: <",
		`printf .Format`:              "x\nb: c%",
		`Concat "y" (YamlQuote .V 0)`: "y\"x\\nb: <c>!\"\n",
		`html .V`:                     "x\nb: &lt;c&gt;!",
		`index (slice (Loop 3) 1) 0`:  "1",
	} {
		root, err := parsed("a: {{"+action+"}}", variables)
		if err != nil {
			t.Errorf("%s: %v", action, err)
		} else if len(root.Children) != 1 || root.Get("a").Text != want {
			t.Errorf("%s: got %s, want %q", action, root.JSON(), want)
		}
	}
}
