package fold

import (
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

func TestOnlyAnUnbrokenWatchPassesItsMark(t *testing.T) {
	for name, c := range map[string]struct {
		then   func(*audit)
		proved bool
	}{
		"a later event":              {func(a *audit) { a.saw(11) }, true},
		"an earlier event":           {func(a *audit) { a.saw(9); a.saw(11) }, false},
		"a gap before a later event": {func(a *audit) { a.source.unread = []gap{{to: time.Now()}}; a.saw(11) }, false},
		"a gap after a later event":  {func(a *audit) { a.saw(11); a.source.unread = []gap{{to: time.Now()}} }, true},
		"a stop":                     {func(a *audit) { a.source.stopped = true }, false},
	} {
		a := (&Source{feed: &poll{}, last: proof{mark: hub.Mark{Version: 10}}}).beginAudit()
		if c.then(a); (a.failure() == nil) != c.proved {
			t.Errorf("%s: got %v", name, a.failure())
		}
	}
}
