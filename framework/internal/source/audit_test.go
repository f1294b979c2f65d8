package source

import (
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

func TestOnlyAnUnbrokenWatchPassesItsMark(t *testing.T) {
	for name, c := range map[string]struct {
		then   func(*Audit)
		proved bool
	}{
		"a later event":              {func(a *Audit) { a.sawEvent(11) }, true},
		"an earlier event":           {func(a *Audit) { a.sawEvent(9); a.sawEvent(11) }, false},
		"a gap before a later event": {func(a *Audit) { a.source.ownGaps = []gap{{to: time.Now()}}; a.sawEvent(11) }, false},
		"a gap after a later event":  {func(a *Audit) { a.sawEvent(11); a.source.ownGaps = []gap{{to: time.Now()}} }, true},
		"a stop":                     {func(a *Audit) { a.source.stopped = true }, false},
	} {
		a := (&Source{feed: &poll{}, lastCatchUp: CatchUp{Mark: hub.Mark{Version: 10}}}).BeginAudit()
		c.then(a)
		if (a.Failure() == nil) != c.proved {
			t.Errorf("%s: got %v", name, a.Failure())
		}
	}
}
