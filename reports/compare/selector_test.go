package compare

import (
	"testing"

	"github.com/plimsoll/plimsoll/reports/internal/tracks"
)

func TestAPatternNamesAnyMetricOfAPage(t *testing.T) {
	var track tracks.Track
	track.Name, track.Labels = "engine:jobs {done}.p99", map[string]string{"a b": `say "hi"`}
	for pattern, want := range map[string]bool{
		`engine:*`:                  true,
		`"engine:jobs {done}".*`:    true,
		`*{"a b"="say \"*\""}`:      true,
		`"engine:jobs {done}.p50"`:  false,
		`"engine:jobs {*}"{"a b"=}`: false,
	} {
		if s, err := newSelector(pattern, ""); err != nil || s.matches(&track) != want {
			t.Errorf("%s: want %t, got the error %v", pattern, want, err)
		}
	}
}
