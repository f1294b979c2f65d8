package plan

import (
	"strings"
	"testing"
	"time"
)

func TestExploreIsCheckedAtLoad(t *testing.T) {
	const start = strict + "steps: [{sleep: 1s}]\n"
	s := files{"s.yaml": start + "explore: {ignore: [Shop status.tries], patience: 5s}\n"}.mustLoad(t, Options{})
	if s.Patience != 5*time.Second || !s.Ignore.Covers("Shop", "a", "status.tries") || s.Ignore.Covers("Shop", "a", "spec") {
		t.Errorf("patience %s, rules %v", s.Patience, s.Ignore)
	}
	if s := (files{"s.yaml": start}).mustLoad(t, Options{}); s.Patience != DefaultPatience {
		t.Errorf("the default patience is %s", s.Patience)
	}
	for text, want := range map[string]string{
		"explore:\n  ignore:\n  - Shop\n  - shop status\n": "s.yaml:6",
		"explore: {patience: -1s}\n":                       "negative",
		"explore: {ignor: [Shop]}\n":                       `"ignore"`,
	} {
		if _, err := (files{"s.yaml": start + text}).load(t, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
