package explore

import (
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
)

func TestAProcessThatIsBackingOffGetsTimeToRecover(t *testing.T) {
	t.Parallel()
	const short = time.Second
	refused := []string{"update shops/status shop-1/web, answered 409 Conflict"}
	for name, c := range map[string]struct {
		unsettled *processes.Unsettled
		want      time.Duration
	}{
		"at rest":            {nil, short},
		"about to act":       {&processes.Unsettled{Awaited: "it has not replaced its watch"}, plan.DefaultPatience},
		"meeting conflicts":  {&processes.Unsettled{Writes: refused}, plan.DefaultPatience},
		"changing an object": {&processes.Unsettled{Writes: refused, Changes: []string{"Shop shop-1/web"}}, short},
	} {
		hasty := &trial{setting: setting{patience: short}}
		if got := hasty.patienceWith(&sighting{unsettled: c.unsettled}); got != c.want {
			t.Errorf("%s: the patience is %s, want %s", name, got, c.want)
		}
	}
}
