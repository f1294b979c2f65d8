package readiness

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/reports"
)

// play feeds a cluster one probe a second: o is ready, f not ready and x offline. A dot is a second with no probe.
func play(probes string, successThreshold int) (c *cluster, states string) {
	config := Config{Period: time.Second, SuccessThreshold: successThreshold}.withDefaults()
	c = &cluster{probeHistory: newProbeHistory("c"), session: &session{topology: new(nodeCounter).topology}}
	for i, letter := range probes {
		if letter == '.' {
			continue
		}
		at := time.Unix(int64(i), 0)
		c.add(probe{State: map[rune]State{'o': Ready, 'f': NotReady, 'x': Offline}[letter], Began: at, Ended: at}, config)
		states += map[State]string{Ready: "R", NotReady: "N", Offline: "X"}[c.state]
	}
	return c, states
}

// played is a fold that only writes a cluster's history.
type played struct{ *cluster }

func (played) Attach(*fold.Sources, Config) error { return nil }

func (p played) Write(sheet *fold.Sheet, _ Config) {
	p.write(sheet.With("cluster", p.name), time.Second)
}

func TestALimitFinerThanThePeriodIsNotMet(t *testing.T) {
	probed, _ := play("oooo", 1)
	c, m := frameworktest.New(t), fold.New("test", Config{}, played{probed})
	c.Start(m)
	c.Advance(time.Minute)
	result := c.Gather(m)
	for line, want := range map[string]reports.Verdict{"outage.max < 500ms": reports.Inconclusive, "outage.max < 2s": reports.Pass} {
		expectation, err := reports.ParseExpectation(line)
		if err != nil {
			t.Fatal(err)
		}
		if got := expectation.Check(result.Metrics); got.Verdict != want {
			t.Errorf("%s gave %s (%s), want %s", line, got.Verdict, got.Reason, want)
		}
	}
}

func TestThresholds(t *testing.T) {
	for _, tc := range []struct {
		probes           string
		successThreshold int
		states           string
		transitions      int
		transitionTime   int64
	}{
		{"ooof", 1, "RRRR", 0, 0},
		{"ofof", 1, "RRRR", 0, 0},
		{"ooofffo", 1, "RRRRRNR", 2, 6},
		{"fo", 1, "NR", 1, 1},
		{"ffoo", 2, "NNNR", 1, 3},
		{"fofoo", 2, "NNNNR", 1, 4},
		{"ofxfx", 1, "RRRNX", 1, 3},
	} {
		c, states := play(tc.probes, tc.successThreshold)
		status := c.status()
		if states != tc.states || c.transitions != tc.transitions || status.TransitionTime.Unix() != tc.transitionTime {
			t.Errorf("%s gave %s and %d transitions, the last at %d; want %+v", tc.probes, states, c.transitions, status.TransitionTime.Unix(), tc)
		}
		if got := status.ProbeTime.Unix(); got != int64(len(tc.probes)-1) {
			t.Errorf("%s: the probe time is %d", tc.probes, got)
		}
	}
}

func TestHistory(t *testing.T) {
	open := math.Inf(1)
	for _, tc := range []struct {
		probes, metric   string
		successThreshold int
		want             [3]float64 // value, low, high
	}{
		{"ooooo", "availability", 1, [3]float64{1, 1, 1}},
		{"oofoo", "availability", 1, [3]float64{0.75, 0.75, 0.75}},
		{"f", "availability", 1, [3]float64{0, 0, 0}},
		{"ooooo", "outage.max", 1, [3]float64{0, 0, 0}},
		{"oofoo", "outage.max", 1, [3]float64{1, 0, 2}},
		{"ooffoofoo", "outage.max", 1, [3]float64{2, 1, 3}},
		{"ooff", "outage.max", 1, [3]float64{1, 1, open}},
		{"ooffffoo", "outage.max", 1, [3]float64{4, 3, 5}},
		{"ooffffoo", "outage.max", 2, [3]float64{4, 3, 5}},
		{"offfofoo", "outage.max", 2, [3]float64{5, 4, 6}},
		{"ooffff", "outage.max", 1, [3]float64{3, 3, open}},
		{"oo.......oo", "outage.max", 1, [3]float64{0, 0, 8}},
		{"oo.......oo", "availability", 1, [3]float64{1, 0.2, 1}},
		{"oo.......oo", "transitions", 1, [3]float64{0, 0, open}},
	} {
		c, _ := play(tc.probes, tc.successThreshold)
		cluster, written := frameworktest.New(t), fold.New(methodName, Config{}, played{c})
		cluster.Start(written)
		result := cluster.Gather(written)
		m, _ := result.Metric(tc.metric + "{cluster=c}")
		if low, high := m.Bounds(); m.Name == "" || [3]float64{m.Value, low, high} != tc.want {
			t.Errorf("%s: %s is %v (%v to %v), want %v", tc.probes, tc.metric, m.Value, low, high, tc.want)
		}
	}
}

func TestClassify(t *testing.T) {
	for _, tc := range []struct {
		code   int
		body   string
		state  State
		checks []string
	}{
		{200, "ok", Ready, nil},
		{200, "OK\n", Ready, nil},
		{200, "<html>sign in</html>", NotReady, nil},
		{500, "[+]ping ok\n[-]etcd failed: reason withheld\n[-]poststarthook/rbac/bootstrap-roles failed: x\nreadyz check failed", NotReady, []string{"etcd", "poststarthook/rbac/bootstrap-roles"}},
		{503, "ok", NotReady, nil},
		{302, "", NotReady, nil},
		{401, "", Unauthorised, nil},
		{403, "", Unauthorised, nil},
	} {
		if p := classify(tc.code, tc.body); p.State != tc.state || !slices.Equal(p.FailedChecks, tc.checks) {
			t.Errorf("%d %q is %s with %v", tc.code, tc.body, p.State, p.FailedChecks)
		}
	}
}

func TestZonesAreKeptWhenNoNodeHasOne(t *testing.T) {
	var nodes nodeCounter
	for _, zone := range []string{"b", "a", "b", ""} {
		nodes.count(node{zone: zone}, 1)
	}
	earlier := nodes.topology()
	nodes = nodeCounter{}
	if got := nodes.topology().keepingZonesOf(earlier).Zones; !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("with no nodes the zones are %v", got)
	}
	nodes.count(node{zone: "c"}, 1)
	if got := nodes.topology().keepingZonesOf(earlier).Zones; !slices.Equal(got, []string{"c"}) {
		t.Errorf("with a new node the zones are %v", got)
	}
}
