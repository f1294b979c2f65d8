//go:build unix

package main

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/e2e/suite"
	"github.com/plimsoll/plimsoll/reports"
)

// aLostReplyAndSettleCatchBugs also wants the healthy operator to pass.
func aLostReplyAndSettleCatchBugs(t *testing.T, cluster *suite.Cluster, program string) {
	for name, c := range map[string]struct {
		bug             bug
		timeout, reason string
	}{
		"healthy":   {"", "2m", ""},
		"duplicate": {duplicateBug, "2m", "count == 3"},
		"hot-loop":  {hotLoopBug, "2500ms", "it keeps writing: patch widgets/status"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			set := []string{"Program=" + program, "Bug=" + string(c.bug), "Prefix=precise-" + name, "Timeout=" + c.timeout}
			report := cluster.Run(t.Context(), t, suite.Scenario{Path: "testdata/precise.yaml", Set: set})
			g.Expect(report.Faults).To(ConsistOf(HaveField("Request", ContainSubstring("configmaps precise-"+name))))
			if c.bug == "" {
				g.Expect(report).To(expect.Pass())
			} else {
				g.Expect(report).To(And(HaveField("Verdict", reports.Fail), HaveField("Reason", ContainSubstring(c.reason))))
			}
		})
	}
}
