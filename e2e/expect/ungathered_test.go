package expect_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/replicas"
	"github.com/plimsoll/plimsoll/reports"
)

// watchedTest notes a failure, and lets the real test go on.
type watchedTest struct {
	*testing.T
	failure string
	skipped bool
}

func (w *watchedTest) Fatalf(format string, args ...any) { w.failure = fmt.Sprintf(format, args...) }
func (w *watchedTest) Failed() bool                      { return w.failure != "" }
func (w *watchedTest) Skipped() bool                     { return w.skipped }

func TestALimitThatIsNeverGatheredFailsItsTest(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		maxPods           int
		gathered, skipped bool
		failure           string
	}{
		"never gathered":      {maxPods: 5, failure: "ReplicaExpectations was started with maxPods, and never gathered: call Gather, or remove the limit"},
		"with its own Gather": {maxPods: 5, gathered: true},
		"in a skipped test":   {maxPods: 5, skipped: true},
		"with no limit":       {},
	} {
		var recorder expect.Recorder
		test := &watchedTest{skipped: c.skipped}
		t.Run(name, func(t *testing.T) {
			test.T = t
			cluster := frameworktest.New(t)
			cluster.Apply(objects.Complete(objects.Deployment("shop", "web", 0)))
			m := replicas.New(replicas.Config{Kind: "Deployment", Namespace: "shop", Name: "web", MaxPods: c.maxPods})
			expect.OnEnv(test, cluster.Env(), expect.RecordTo(&recorder)).Start(m)
			if c.gathered {
				cluster.Gather(m)
			}
		})
		g := NewWithT(t)
		g.Expect(test.failure).To(Equal(c.failure), name)
		g.Expect(recorder.Report("suite").Verdict == reports.Fail).To(Equal(test.Failed()), name)
	}
}
