package processes

import (
	"testing"
	"time"
)

func TestOnlyALongAndRecentFreezeExcusesAFailure(t *testing.T) {
	t.Parallel()
	var detector freezeDetector
	now := time.Unix(1000, 0)
	for i, step := range []struct{ after, want time.Duration }{
		{0, 0}, {time.Second, 0},
		{3 * time.Second, 3 * time.Second},
		{1900 * time.Millisecond, 3 * time.Second}, {1900 * time.Millisecond, 3 * time.Second},
		{1900 * time.Millisecond, 0},
	} {
		now = now.Add(step.after)
		if got := detector.beat(now); got != step.want {
			t.Errorf("beat %d gave %v, want %v", i, got, step.want)
		}
	}
}
