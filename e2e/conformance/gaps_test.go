package conformance

import (
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/reports"
)

// gap hides a breach from the watches.
type gap struct {
	name   string
	around func(c *frameworktest.Cluster, breach func())
}

func outage(begin, end func(*frameworktest.Cluster)) func(*frameworktest.Cluster, func()) {
	return func(c *frameworktest.Cluster, breach func()) {
		begin(c)
		breach()
		c.Advance(time.Second)
		end(c)
	}
}

var gaps = []gap{
	{"relist", outage((*frameworktest.Cluster).Disconnect, (*frameworktest.Cluster).Relist)},
	{"stall", outage((*frameworktest.Cluster).Stall, (*frameworktest.Cluster).Resume)},
	{"stall that goes on", outage((*frameworktest.Cluster).Stall, func(*frameworktest.Cluster) {})},
	{"cluster that dies", outage((*frameworktest.Cluster).Disconnect, func(*frameworktest.Cluster) {})},
	{"stall that leaves the same state", (*frameworktest.Cluster).Hide},
	{"overflow", (*frameworktest.Cluster).Overflow},
}

// watching tests each subject that has only watches. The fault schedules have those that ask.
func watching(t *testing.T, test func(*testing.T, subject)) {
	for _, s := range subjects(t) {
		if !s.asks && s.breach != nil {
			t.Run(s.method.Name, func(t *testing.T) { test(t, s) })
		}
	}
}

func TestABreachInAGapIsNeverAPass(t *testing.T) {
	watching(t, func(t *testing.T, s subject) {
		t.Run("no gap", func(t *testing.T) {
			w := fakeWorld(t)
			replaysAs, tr := w.record(), w.startHealthy(s)
			w.play(s.breach)
			replaysAs(tr.expects(tr.gather(), reports.Fail))
		})
		for _, gap := range gaps {
			if s.lasts && gap.name == "stall that leaves the same state" {
				continue
			}
			t.Run(gap.name, func(t *testing.T) {
				w := fakeWorld(t)
				replaysAs, tr := w.record(), w.startHealthy(s)
				gap.around(w.fake, func() { w.play(s.breach) })
				result := tr.expects(tr.gather(), reports.Fail, reports.Inconclusive)
				if gap.name == "overflow" {
					replaysAs() // merged changes are not recorded
				} else {
					replaysAs(result)
				}
			})
		}
	})
}

// The breach keeps the wait from ending, and then the cluster goes.
func TestAWaitEndsWhenItsClusterDies(t *testing.T) {
	for _, s := range subjects(t) {
		if s.asks || !s.lasts {
			continue
		}
		t.Run(s.method.Name, func(t *testing.T) {
			w := fakeWorld(t)
			replaysAs, tr := w.record(), w.startHealthy(s)
			w.play(s.breach)
			w.fake.Disconnect()
			replaysAs(tr.expects(tr.gather(), reports.Inconclusive, reports.Fail))
		})
	}
}

func TestEveryMethodThatWatchesHasABreach(t *testing.T) {
	for _, s := range subjects(t) {
		if s.breach != nil {
			continue
		}
		if w := fakeWorld(t); !s.asks {
			w.startHealthy(s)
			if w.fake.Watching() {
				t.Errorf("%s watches objects, but its fixture has no breach", s.method.Name)
			}
		}
	}
}
