package apicalls_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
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

const asLister, asIdler = "lister", "idler"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == asLister {
		listOnceAndRest()
	}
	if len(os.Args) > 1 && os.Args[1] == asIdler {
		keepHouseAndRest(os.Args[2])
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

// keepHouseAndRest makes one change among four writes that are none, and then a list.
func keepHouseAndRest(namespace string) {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		panic(err)
	}
	ctx, client := context.Background(), kubernetes.NewForConfigOrDie(config)
	configMaps := client.CoreV1().ConfigMaps(namespace)
	named := metav1.ObjectMeta{Name: "work"}
	lock := metav1.ObjectMeta{Name: "lock", Annotations: map[string]string{"control-plane.alpha.kubernetes.io/leader": "{}"}}
	event := &corev1.Event{ObjectMeta: named, InvolvedObject: corev1.ObjectReference{Namespace: namespace}}
	work, workErr := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: named}, metav1.CreateOptions{})
	_, sameErr := configMaps.Update(ctx, work, metav1.UpdateOptions{})
	_, lockErr := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: lock}, metav1.CreateOptions{})
	_, leaseErr := client.CoordinationV1().Leases(namespace).Create(ctx, &coordinationv1.Lease{ObjectMeta: named}, metav1.CreateOptions{})
	_, eventErr := client.CoreV1().Events(namespace).Create(ctx, event, metav1.CreateOptions{})
	if err := errors.Join(workErr, sameErr, lockErr, leaseErr, eventErr); err != nil {
		panic(err)
	}
	listOnceAndRest()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// listed starts a measurement, and then the test's own program in a role. It returns once the program has made its list.
func listed(t *testing.T, role string, args ...string) (framework.Measurement, *processes.Process, *framework.Env) {
	t.Helper()
	cluster := testcluster.Shared(t)
	set := processes.NewSet(cluster, processes.Options{})
	t.Cleanup(func() { must(t, set.Close(context.Background())) })
	env, err := framework.NewEnv(cluster.Config(), framework.EnvOptions{Processes: set})
	must(t, err)
	t.Cleanup(env.Close)

	m := apicalls.New(apicalls.Config{Process: role})
	must(t, m.Start(t.Context(), env))
	self, err := os.Executable()
	must(t, err)
	process, err := set.Start(t.Context(), processes.Spec{Name: role, Command: append([]string{self, role}, args...)})
	must(t, err)
	testcluster.Eventually(t, func() error {
		calls, _ := set.Calls(role)
		if calls[processes.Call{Verb: "list", Resource: "secrets", Code: http.StatusOK}] == 0 {
			return errors.New("no list yet")
		}
		return nil
	})
	return m, process, env
}

func TestHousekeepingIsNoChange(t *testing.T) {
	m, _, _ := listed(t, asIdler, testcluster.Namespace(t, testcluster.Shared(t)))
	resulttest.Check(t, resulttest.Gather(t, m), reports.Pass, "writes == 5", "changes == 1")
}

func TestAZeroMustBeOfSomethingReal(t *testing.T) {
	whileUp, process, env := listed(t, asLister)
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

	_, err := process.Kill(0)
	must(t, err)
	whileDown := apicalls.New(apicalls.Config{Process: asLister})
	must(t, whileDown.Start(t.Context(), env))
	down := resulttest.Gather(t, whileDown)
	resulttest.Check(t, down, reports.Inconclusive)
	resulttest.Says(t, down, "process lister is not running")
	resulttest.Check(t, resulttest.Gather(t, whileUp), reports.Pass, "lists == 1")
}
