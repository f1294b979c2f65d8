package explore

import (
	"strings"
	"testing"
)

func TestACaseJoinsAFindingOnlyByASymptomThatLasted(t *testing.T) {
	symptoms := func(causes string) (all []symptom) {
		for cause := range strings.FieldsSeq(causes) {
			all = append(all, symptom{cause: cause})
		}
		return all
	}
	known := &finding{earlier: symptoms("late-status orphan count"), confirmed: symptoms("died orphan count")}
	for causes, want := range map[string]struct{ explains, covers bool }{
		"orphan":             {true, true},
		"late-status orphan": {true, false},
		"late-status":        {false, false},
		"count":              {false, true},
		"lost-owner orphan":  {false, false},
	} {
		explains, covers := known.explains(symptoms(causes)), known.covers(symptoms(causes))
		if explains != want.explains || covers != want.covers {
			t.Errorf("%s: explains %v and covers %v, want %+v", causes, explains, covers, want)
		}
	}
}
