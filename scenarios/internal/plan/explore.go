package plan

import (
	"cmp"
	"time"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/ignore"
)

// DefaultPatience outlasts a requeue after 30 s.
const DefaultPatience = 35 * time.Second

// Explore is the `explore` key.
type Explore struct {
	Source   userfile.Source `json:"-"`
	Ignore   []string        `json:"ignore"   doc:"Differences that are no findings, each as KIND, KIND/NAME, a field, or an object and a field."`
	Patience time.Duration   `json:"patience" doc:"How long the process gets to repair a difference before that is a finding. Default: 35s."`
}

func (l *loader) resolveExplore() {
	written := cmp.Or(l.file.Explore, &Explore{})
	if written.Patience < 0 {
		l.Failf(written.Source.Of("patience"), "patience must not be negative")
	}
	l.scenario.Patience = cmp.Or(written.Patience, DefaultPatience)
	for i, line := range written.Ignore {
		rule, err := ignore.Parse(line)
		l.Fail(l.ignoreLineAt(i), prefixed("ignore", err))
		l.scenario.Ignore = append(l.scenario.Ignore, rule)
	}
}

func (l *loader) ignoreLineAt(index int) Position {
	list := l.root.GetFold("explore").GetFold("ignore")
	if index < len(list.Children) {
		return list.Children[index].At
	}
	return list.At
}
