package conditions

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll/plimsoll/framework"
)

// status is what is kept of an object.
type status struct {
	generation int64
	deleting   bool
	conditions []condition
}

type condition struct {
	name, status, why string
	// observed is the generation that the condition, or else the status, speaks of. It is 0 if neither says.
	observed int64
}

var view = framework.NewView(func(u *unstructured.Unstructured) status {
	s := status{generation: u.GetGeneration(), deleting: u.GetDeletionTimestamp() != nil}
	observed, _, _ := unstructured.NestedInt64(u.Object, "status", "observedGeneration")
	field, _, _ := unstructured.NestedFieldNoCopy(u.Object, "status", "conditions")
	items, _ := field.([]any)
	for _, item := range items {
		fields, _ := item.(map[string]any)
		text := func(key string) string {
			value, _ := fields[key].(string)
			return value
		}
		c := condition{name: text("type"), status: text("status"), observed: observed}
		c.why = strings.Trim(text("reason")+": "+text("message"), ": ")
		if own, _ := fields["observedGeneration"].(int64); own != 0 {
			c.observed = own
		}
		s.conditions = append(s.conditions, c)
	}
	return s
})

// wanted is a parsed "Type=Status".
type wanted struct{ name, status string }

func parseWanted(param, text string) (wanted, error) {
	name, status, found := strings.Cut(text, "=")
	if !found {
		status = "True"
	}
	name = strings.TrimSpace(name)
	for _, known := range []string{"True", "False", "Unknown"} {
		if name != "" && strings.EqualFold(strings.TrimSpace(status), known) {
			return wanted{name, known}, nil
		}
	}
	return wanted{}, fmt.Errorf("%s %q is not of the form Type=Status, with a status of True, False or Unknown", param, text)
}

func (w wanted) String() string { return w.name + "=" + w.status }

func (s *status) find(name string) *condition {
	for i := range s.conditions {
		if name != "" && s.conditions[i].name == name {
			return &s.conditions[i]
		}
	}
	return nil
}

func (s *status) stale(c *condition) bool { return c.observed != 0 && c.observed < s.generation }

func (s *status) has(w wanted) bool {
	c := s.find(w.name)
	return c != nil && c.status == w.status && !s.stale(c)
}

// describe says where a condition stands.
func (s *status) describe(name string) string {
	c := s.find(name)
	switch {
	case c == nil:
		return "no " + name + " condition"
	case s.stale(c):
		return fmt.Sprintf("%s=%s is of generation %d, not %d", c.name, c.status, c.observed, s.generation)
	case c.why != "":
		return c.name + "=" + c.status + " (" + c.why + ")"
	default:
		return c.name + "=" + c.status
	}
}
