package runner

import (
	"context"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

func TestABuildWaitsForTheTrialsThatRunItsProgram(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		preparer, err := NewPreparer(&plan.Scenario{}, Options{})
		g.Expect(err).NotTo(HaveOccurred())
		command, process := &plan.Step{Action: &steps.Exec{}}, &plan.Step{Action: &steps.Process{}}
		first, second, building := &run{preparer: preparer}, &run{preparer: preparer}, &run{preparer: preparer}
		for _, trial := range []*run{first, second} {
			g.Expect(trial.takePrograms(t.Context(), process)).NotTo(BeNil())
			g.Expect(trial.takePrograms(t.Context(), command)).NotTo(BeNil(), "a command after the process is no build")
		}

		built := make(chan error, 1)
		go func() {
			_, err := building.takePrograms(context.Background(), command)
			built <- err
		}()
		first.releasePrograms()
		synctest.Wait()
		g.Expect(built).NotTo(Receive())
		second.releasePrograms()
		synctest.Wait()
		g.Expect(built).To(Receive(Succeed()))
	})
}
