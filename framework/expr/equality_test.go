package expr

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestATimeIsNeverQuietlyUnequalToItsText(t *testing.T) {
	t.Parallel()
	const (
		schema = `{"properties": {"spec": {"properties": {
			"due": {"type": "string", "format": "date-time"},
			"runs": {"type": "array", "items": {"type": "string", "format": "date-time"}}}}}}`
		due   = "1970-01-02T00:00:00Z"
		never = "is of type timestamp, and never equals text"
	)
	object := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"due": due, "runs": []any{due}}}}
	for rule, want := range map[string]string{
		`object.spec.due != TEXT`:                        "object.spec.due " + never,
		`object.spec.runs.exists(run, run in ["a"])`:     "object.spec.runs[] " + never,
		`object.spec.?due.orValue("") != TEXT`:           never,
		`!(object.spec.?due.orValue("") in ["", TEXT])`:  never,
		`object.spec.?due != optional.of(TEXT)`:          never,
		`[object.spec][0].due != TEXT`:                   never,
		`[object.spec.due] != [TEXT]`:                    never,
		`!sets.intersects([object.spec.due], [TEXT])`:    never,
		`!(TEXT in [object.spec.due])`:                   never,
		`object.spec.due != "1970-01-02" + "T00:00:00Z"`: never,
		`object.spec.due > TEXT`:                         "a value has the wrong type",
		`object.spec.?due.orValue("never") != "never"`:   "<nil>",
		`object.spec.due in [timestamp(TEXT)]`:           "<nil>",
		`string(object.spec.due) == TEXT && TEXT != "a"`: "<nil>",
	} {
		set := NewSet("example.com/v1", "Task")
		e := set.Predicate(strings.ReplaceAll(rule, "TEXT", `"`+due+`"`), "rule")
		if set.Err() != nil {
			t.Fatal(set.Err())
		}
		set.bindFields()
		snapshot := set.snapshot(object, set.typingFor([]byte(schema)))
		holds, err := e.Holds(Pair{New: &snapshot})
		if holds != (want == "<nil>") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %t and %v, want %s", rule, holds, err, want)
		}
	}
}
