package suite_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/plimsoll/plimsoll/e2e/suite"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/faults"
)

func Example() {
	ctx, t := context.Background(), &exampleT{} // in a test, its *testing.T or GinkgoT()
	defer t.end()

	cluster := suite.Start(ctx, t, clusters.Spec{Nodes: 3})
	fault := cluster.Inject(ctx, t, faults.Spec{Type: faults.CordonNodes, Count: 1})
	report := cluster.Run(ctx, t, suite.Scenario{Path: "smoke"})
	fmt.Println("with", fault.Targets(), "cordoned:", report.Verdict)
	// Output: with [node-0] cordoned: pass
}

// exampleT stands in for a test, which an example lacks.
type exampleT struct{ cleanups []func() }

func (*exampleT) Helper()                           {}
func (*exampleT) Name() string                      { return "Example" }
func (*exampleT) Failed() bool                      { return false }
func (*exampleT) Logf(string, ...any)               {}
func (*exampleT) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }
func (*exampleT) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (t *exampleT) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }

func (t *exampleT) end() {
	for _, f := range slices.Backward(t.cleanups) {
		f()
	}
}
