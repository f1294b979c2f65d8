package suite_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/e2e/suite"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/faults"
)

func Example() {
	_ = func(t *testing.T) { // func TestWithACordonedNode
		cluster := suite.Start(t.Context(), t, clusters.Spec{Nodes: 5})
		cluster.Inject(t.Context(), t, faults.Spec{Type: faults.CordonNodes, Count: 1})
		report := cluster.Run(t.Context(), t, suite.Scenario{Path: "smoke", Set: []string{"Replicas=20"}})
		NewWithT(t).Expect(report).To(expect.Pass())
	}
}
