package expand

import (
	"strings"
	"testing"
)

func TestRequiredParamNamesEveryVariableThatIsNotSet(t *testing.T) {
	const source = "a: {{RequiredParam .A \"the first\"}}\nb: {{RequiredParam .B \"the second\"}}\nc: \"{{RequiredParam .C \"the third\"}}\"\n"
	_, err := run(source, map[string]any{"B": 0})
	for _, want := range []string{"f:1: A is not set: it is the first", "f:3: C is not set: it is the third"} {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "second") {
			t.Errorf("got %v, want %q and nothing of B", err, want)
		}
	}
	document, err := parsed(source, map[string]any{"A": "x: y", "B": 0, "C": ""})
	if err != nil {
		t.Fatal(err)
	}
	if got, want := string(document.JSON()), `{"a":"x: y","b":0,"c":""}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
