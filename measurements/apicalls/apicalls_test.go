package apicalls_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/measurements/apicalls"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
)

const asLister = "lister"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == asLister {
		listOnceAndRest()
	}
	testcluster.Main(m)
}

func listOnceAndRest() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err == nil {
		_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Secrets("default").List(context.Background(), metav1.ListOptions{})
	}
	if err != nil {
		panic(err)
	}
	time.Sleep(time.Hour)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAZeroMustBeOfSomethingReal(t *testing.T) {
	cluster := testcluster.Shared(t)
	set := processes.NewSet(cluster, processes.Options{})
	t.Cleanup(func() { must(t, set.Close(context.Background())) })
	env, err := framework.NewEnv(cluster.Config(), framework.EnvOptions{Processes: set})
	must(t, err)
	t.Cleanup(env.Close)

	whileUp := apicalls.New(apicalls.Config{Process: asLister})
	must(t, whileUp.Start(t.Context(), env))
	self, err := os.Executable()
	must(t, err)
	process, err := set.Start(t.Context(), processes.Spec{Name: asLister, Command: []string{self, asLister}})
	must(t, err)
	testcluster.Eventually(t, func() error {
		if calls, _ := set.Calls(asLister); len(calls) == 0 {
			return errors.New("no request yet")
		}
		return nil
	})
	result := resulttest.Gather(t, whileUp)
	for line, want := range map[string]reports.Verdict{
		"calls{resource=secrets} == 1":     reports.Pass,
		"calls{resource=pods/status} == 0": reports.Pass,
		"calls{resource=secret} == 0":      reports.Inconclusive,
		"calls{code=5xx} == 0":             reports.Inconclusive,
	} {
		expectation, err := reports.ParseExpectation(line)
		must(t, err)
		if got := expectation.Check(result.Metrics); got.Verdict != want {
			t.Errorf("%s gave %s (%s), want %s", line, got.Verdict, got.Reason, want)
		}
	}

	_, err = process.Kill(0)
	must(t, err)
	whileDown := apicalls.New(apicalls.Config{Process: asLister})
	must(t, whileDown.Start(t.Context(), env))
	down := resulttest.Gather(t, whileDown)
	resulttest.Check(t, down, reports.Inconclusive)
	resulttest.Says(t, down, "process lister is not running")
	resulttest.Check(t, resulttest.Gather(t, whileUp), reports.Pass, "lists == 1")
}
