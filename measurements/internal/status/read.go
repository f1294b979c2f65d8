// Package status reads the conditions and observedGeneration of any kind, as operators really write them.
// What breaks the conventions is understood if it has one meaning, and is otherwise an oddity that nothing may pass on.
package status

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll/plimsoll/framework"
)

// View keeps the status of objects of any kind.
var View = framework.NewView(Read)

// Status is what is kept of an object.
type Status struct {
	Generation int64
	Deleting   bool

	observed   observation
	conditions []entry
	// odd is why the conditions cannot be read.
	odd string
}

// observation is an observedGeneration.
type observation struct {
	given      bool
	generation int64
	odd        string
}

type entry struct {
	Condition
	why      string
	observed observation
}

// Read takes the status from an object.
func Read(u *unstructured.Unstructured) Status {
	s := Status{Generation: u.GetGeneration(), Deleting: u.GetDeletionTimestamp() != nil}
	fields, ok := u.Object["status"].(map[string]any)
	if !ok && u.Object["status"] != nil {
		s.odd = "status is " + spell(u.Object["status"]) + ", not an object"
	}
	s.observed = s.observation(fields["observedGeneration"], "status.observedGeneration")
	switch conditions := fields["conditions"].(type) {
	case nil:
	case []any:
		for _, item := range conditions {
			s.add("", item)
		}
	case map[string]any:
		if _, single := conditions["type"]; single {
			s.add("", conditions)
			break
		}
		for _, name := range slices.Sorted(maps.Keys(conditions)) {
			s.add(name, conditions[name])
		}
	default:
		s.odd = "status.conditions is " + spell(conditions) + ", not a list"
	}
	return s
}

// add takes one condition. name is its key, if the conditions are a map.
func (s *Status) add(name string, item any) {
	fields, ok := item.(map[string]any)
	if !ok {
		fields = map[string]any{"status": item}
	}
	text := func(key string) string {
		value, _ := fields[key].(string)
		return value
	}
	if own := text("type"); own != "" {
		name = own
	}
	if name == "" {
		if item != nil {
			s.odd = "the condition " + spell(item) + " has no type"
		}
		return
	}
	e := entry{Condition: NewCondition(name, text("status")), why: strings.Trim(text("reason")+": "+text("message"), ": ")}
	if e.Status == "" {
		e.Condition = NewCondition(name, spell(fields["status"]))
	}
	// Go's types write a zero where a condition names no generation.
	if own := s.observation(fields["observedGeneration"], "the observedGeneration of "+name); own.generation != 0 || own.odd != "" {
		e.observed = own
	}
	s.conditions = append(s.conditions, e)
}

func (s *Status) observation(value any, what string) observation {
	if value == nil || value == "" || s.Generation == 0 {
		return observation{}
	}
	generation, isNumber := value.(int64)
	if !isNumber {
		var err error
		if generation, err = strconv.ParseInt(strings.Trim(spell(value), `"`), 10, 64); err != nil {
			return observation{given: true, odd: what + " is " + spell(value) + ", not a generation"}
		}
	}
	if generation > s.Generation {
		return observation{given: true, odd: fmt.Sprintf("%s is %d, ahead of generation %d", what, generation, s.Generation)}
	}
	return observation{given: true, generation: generation}
}

func spell(value any) string {
	text, _ := json.Marshal(value) // it was decoded from JSON
	return fmt.Sprintf("%.60s", text)
}
