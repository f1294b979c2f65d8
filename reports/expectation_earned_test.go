package reports

import "testing"

func TestALimitOnACountWithLabelsIsOnTheTotal(t *testing.T) {
	part := func(name, code string, value float64, adds bool) Metric {
		return Metric{Name: name, Unit: Count, Value: value, Adds: adds, Labels: map[string]string{"code": code, "verb": "get"}}
	}
	metrics := []Metric{
		part("errors", "404", 3, true), part("errors", "500", 4, true).Between(4, 5),
		part("depth", "404", 3, false), part("depth", "500", 4, false),
	}
	for line, want := range map[string]Verdict{
		"errors <= 5":           Fail,
		"errors <= 7":           Inconclusive,
		"errors <= 8":           Pass,
		"errors{verb=get} >= 7": Pass,
		"errors{code=404} <= 3": Pass,
		"errors{code=405} <= 3": Inconclusive,
		"depth <= 4":            Pass,
	} {
		if got := mustExpect(t, line).Check(metrics); got.Verdict != want {
			t.Errorf("%s: got %s (%s), want %s", line, got.Verdict, got.Reason, want)
		}
	}
}

func TestAFilterThatCanNeverMatchIsNoPass(t *testing.T) {
	metrics := []Metric{{Name: "calls.total", Unit: Count, Split: map[string][]string{"code": {}, "resource": {}}}}
	for filter, want := range map[string]Verdict{
		"code=503": Pass, "resource=secrets": Pass, "resource=pods/status": Pass,
		"code=5xx": Inconclusive, "code=5030": Inconclusive, "code=0503": Inconclusive, "code=NotFound": Inconclusive,
		"resource=Secrets": Inconclusive, "resource='secrets'": Inconclusive, "resource=*": Inconclusive,
	} {
		if got := mustExpect(t, "calls{"+filter+"} == 0").Check(metrics); got.Verdict != want {
			t.Errorf("%s: got %s (%s), want %s", filter, got.Verdict, got.Reason, want)
		}
	}
}

func TestACaveatKeepsOnlyTheLimitsThatItNames(t *testing.T) {
	none, some := &Caveat{Meets: MeetsNone}, &Caveat{Meets: MeetsSome}
	for _, c := range []struct {
		metric Metric
		line   string
		want   Verdict
	}{
		{Metric{Unit: Count, Caveat: none}, "m == 0", Pass},
		{Metric{Unit: Count, Caveat: none}, "m < 1", Pass},
		{Metric{Unit: Count, Caveat: none}, "m <= 1", Inconclusive},
		{Metric{Unit: Count, Caveat: none}, "m != 1", Inconclusive},
		{Metric{Unit: Count, Caveat: none}, "m >= 1", Fail},
		{Metric{Unit: Seconds, Caveat: none}, "m < 500ms", Inconclusive},
		{Metric{Unit: Count, Value: 2, Caveat: some}, "m == 2", Pass},
		{Metric{Unit: Count, Value: 2, Caveat: some}, "m <= 2", Inconclusive},
		{Metric{Unit: Count, Caveat: none.And(some)}, "m == 0", Inconclusive},
	} {
		c.metric.Name = "m"
		if got := mustExpect(t, c.line).Check([]Metric{c.metric}); got.Verdict != c.want {
			t.Errorf("%s on a metric that meets %s: got %s, want %s", c.line, c.metric.Caveat.Meets, got.Verdict, c.want)
		}
	}
}

func TestALimitFinerThanTheResolutionIsNoPass(t *testing.T) {
	metrics := []Metric{{Name: "outage.max", Unit: Seconds, Resolution: 1}}
	for limit, want := range map[string]Verdict{"< 500ms": Inconclusive, "< 1s": Pass, "<= 2s": Pass, "== 0": Pass} {
		if got := mustExpect(t, "outage.max "+limit).Check(metrics); got.Verdict != want {
			t.Errorf("%s: got %s (%s), want %s", limit, got.Verdict, got.Reason, want)
		}
	}
}
