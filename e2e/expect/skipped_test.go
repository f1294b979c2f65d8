package expect_test

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
)

// cannedResult is a measurement whose result is known beforehand.
type cannedResult reports.Result

func (cannedResult) Start(context.Context, *framework.Env) error { return nil }

func (c cannedResult) Gather(context.Context) (reports.Result, error) { return reports.Result(c), nil }

func partlySkipped() reports.Result {
	result := reports.Result{Method: "Usage"}
	result.Add(reports.Metric{Name: "cpu", Value: 1})
	result.Decide("cpu", reports.Pass, "")
	result.Decide("memory", reports.Skipped, "nothing serves it")
	return result
}

func TestASkippedLimitSatisfiesNeitherAMatcherNorItsNegation(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	var skipped reports.Result
	skipped.Decide("", reports.Skipped, "nothing serves it")
	for _, result := range []reports.Result{partlySkipped(), skipped} {
		for _, matcher := range []OmegaMatcher{expect.Pass(), Not(expect.Pass()), expect.HaveMetric("cpu < 2"), Not(expect.HaveMetric("cpu > 2"))} {
			_, err := matcher.Match(result)
			g.Expect(err).To(MatchError(ContainSubstring("nothing serves it")))
		}
	}
}

func TestASuiteWithASkippedLimitDoesNotPass(t *testing.T) {
	t.Parallel()
	config := testcluster.Shared(t).Config()
	var recorder expect.Recorder
	t.Run("a test that asserts nothing", func(t *testing.T) {
		k := expect.New(t, config, expect.RecordTo(&recorder))
		NewWithT(t).Expect(k.Start(cannedResult(partlySkipped())).Gather(t.Context())).To(HaveField("Verdict", reports.Pass))
	})
	NewWithT(t).Expect(recorder.Report("suite")).To(And(
		HaveField("Verdict", reports.Inconclusive),
		HaveField("Reason", ContainSubstring("nothing serves it")),
	))
}

func TestASelectionThatIsNotRealSatisfiesNoCeiling(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	k := expect.New(t, testcluster.Shared(t).Config())
	misspelt, nowhere := k.Leases("kube-node-lease", "app=misspelt"), k.Leases("no-such-namespace", "")
	g.Expect(misspelt).To(expect.HaveValidLeases(0))
	g.Expect(misspelt).NotTo(expect.HaveValidLeases(BeNumerically(">", 0)))
	for _, c := range []struct {
		subject *expect.Leases
		count   any
	}{{misspelt, BeNumerically("<=", 2)}, {misspelt, 1}, {nowhere, 0}} {
		_, err := expect.HaveValidLeases(c.count).Match(c.subject)
		g.Expect(err).To(MatchError(ContainSubstring("neither the matcher nor its negation")), "%s, %v", c.subject, c.count)
	}
}
