// Package status reads the conditions and observedGeneration of any kind, as operators really write them.
// A status that breaks the conventions is understood if it can have only one meaning.
// Otherwise it is unclear, and no measurement may pass because of it.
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

	observed   observedGeneration
	conditions []entry
	// unclear is why the conditions cannot be read.
	unclear string
}

// observedGeneration is an observedGeneration.
type observedGeneration struct {
	given      bool
	generation int64
	unclear    string
}

type entry struct {
	Condition
	why      string
	observed observedGeneration
}

// Read takes the status from an object.
func Read(u *unstructured.Unstructured) Status {
	s := Status{Generation: u.GetGeneration(), Deleting: u.GetDeletionTimestamp() != nil}
	fields, ok := u.Object["status"].(map[string]any)
	if !ok && u.Object["status"] != nil {
		s.unclear = "status is " + spell(u.Object["status"]) + ", not an object"
	}
	s.observed = s.readGeneration(fields["observedGeneration"], "status.observedGeneration")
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
		s.unclear = "status.conditions is " + spell(conditions) + ", not a list"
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
			s.unclear = "the condition " + spell(item) + " has no type"
		}
		return
	}
	e := entry{Condition: NewCondition(name, text("status")), why: strings.Trim(text("reason")+": "+text("message"), ": ")}
	if e.Status == "" {
		e.Condition = NewCondition(name, spell(fields["status"]))
	}
	// Go's types write a zero where a condition names no generation.
	own := s.readGeneration(fields["observedGeneration"], "the observedGeneration of "+name)
	if own.generation != 0 || own.unclear != "" {
		e.observed = own
	}
	s.conditions = append(s.conditions, e)
}

func (s *Status) readGeneration(value any, what string) observedGeneration {
	if value == nil || value == "" || s.Generation == 0 {
		return observedGeneration{}
	}
	generation, isNumber := value.(int64)
	if !isNumber {
		parsed, err := strconv.ParseInt(strings.Trim(spell(value), `"`), 10, 64)
		if err != nil {
			return observedGeneration{given: true, unclear: what + " is " + spell(value) + ", not a generation"}
		}
		generation = parsed
	}
	if generation > s.Generation {
		return observedGeneration{given: true, unclear: fmt.Sprintf("%s is %d, ahead of generation %d", what, generation, s.Generation)}
	}
	return observedGeneration{given: true, generation: generation}
}

func spell(value any) string {
	text, _ := json.Marshal(value) // it was decoded from JSON
	return fmt.Sprintf("%.60s", text)
}
