package ignore

import (
	"strings"
	"testing"
)

func TestARuleCoversWhatItNamesAndNoMore(t *testing.T) {
	for _, c := range []struct {
		line, kind, name, field string
		covered                 bool
	}{
		{"Service", "Service", "web", "", true},
		{"Service", "Service", "web", "spec.ports", true},
		{"Service", "ServiceAccount", "web", "", false},
		{"Service/web-*", "Service", "web-1", "", true},
		{"Service/web", "Service", "web-1", "", false},
		{"status.tries", "Shop", "a", "status.tries", true},
		{"status.tries", "Shop", "a", "status.triesLeft", false},
		{"status.tries", "Shop", "a", "", false},
		{"Shop  status", "Shop", "a", "status.conditions[Ready].reason", true},
		{"Shop status.conditions[*].message", "Shop", "a", "status.conditions[Ready].message", true},
		{"Shop status.conditions[*].message", "Shop", "a", "status.conditions[Ready].reason", false},
		{"metadata.annotations.example.com/at", "Shop", "a", "metadata.annotations[example.com/at]", true},
		{Line("Pod", "a-*", "data[a b]"), "Pod", "a-*", "data[a b]", true},
	} {
		rule, err := Parse(c.line)
		if err != nil {
			t.Errorf("%q: %v", c.line, err)
		} else if got := (Rules{rule}).Covers(c.kind, c.name, c.field); got != c.covered {
			t.Errorf("%+v: covered is %v", c, got)
		}
	}
}

func TestALineThatNamesNothingIsRefused(t *testing.T) {
	for _, line := range []string{"", " ", "*", "service status", "Service/a/b", "Service Pod", "status..x", "status[", ".status", "Shop a b"} {
		if _, err := Parse(line); err == nil || !strings.Contains(err.Error(), "KIND/NAME") {
			t.Errorf("%q: got %v", line, err)
		}
	}
}
