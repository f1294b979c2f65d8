package plan

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/measurements/checks"
	"github.com/plimsoll/plimsoll/measurements/conditions"
)

func withExpressions() Options {
	return Options{Methods: slices.Concat(checks.Methods(), conditions.Methods())}
}

func TestAMistakeInAnExpressionHasItsLineAndColumn(t *testing.T) {
	t.Parallel()
	const head = "apiVersion: plimsoll/v1\nname: a\n{{if false}}\n{{end}}\nmeasurements:\n- method: ConditionLatency\n  params:\n    apiVersion: v1\n    kind: Pod\n"
	for params, want := range map[string]string{
		`until: object.spek == 1`:                                    ":10:18: until: undefined field 'spek'",
		`until: "object.kind == \"é\" && object.spek == 1"`:          ":10:43: until: undefined",
		`until: 'object.kind == ''a'' && object.spek == 1'`:          ":10:43: until: undefined",
		"until: |\r\n      true &&\r\n      object.spek == 1":        ":12:13: until: undefined",
		"until: >- # a comment\n      true &&\n        true && 1 + ": ":12:19: until: Syntax error",
		"until:\n      true &&\n      object.spek == 1":              ":12:13: until: undefined",
		`failedWhen: object.kind`:                                    ":10:17: failedWhen: the expression gives string",
		`milestones: {a: "true", A: object.spek == 1}`:               ":10:38: milestones.A: undefined",
		`until: "\x74rue && object.spek == 1"`:                       ":10: until, column 15: undefined",
	} {
		dir := files{"main.yaml": head + "    " + params + "\nsteps:\n- sleep: 1s\n"}.write(t)
		_, err := Load(filepath.Join(dir, "main.yaml"), withExpressions())
		if !strings.Contains(fmt.Sprint(err), "main.yaml"+want) {
			t.Errorf("%s: got %v, want %s", params, err, want)
		}
	}
}

func TestCommasAndQuotesInAnExpressionSurviveTheFlag(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		`object.spec.containers.all(c,c.name=="a")`,
		`object.spec.containers.exists(kind,kind==object.spec.containers[0])`,
		`object.kind=="a,timeout=1s" || object.kind=='it\'s,kind=(' || object.kind==r"\"`,
		`object.kind in ["a","b)"] && {"a":1,"b":2}.all(i,i=="""x",name=y""")`,
	} {
		flag := "ConditionLatency:until=" + text + ",apiVersion=v1,milestones.a=" + text + ",milestones.b=true,kind=Pod"
		s, err := LoadObservation(Observation{Measure: []string{flag}}, withExpressions())
		if err != nil {
			t.Fatal(err)
		}
		same(t, &conditions.Config{APIVersion: "v1", Kind: "Pod", Until: text, Milestones: &conditions.Milestones{"a": text, "b": "true"}}, s.Starts[0].Params.Config().(*conditions.Config))
	}
}
