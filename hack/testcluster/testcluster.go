// Package testcluster gives tests real local clusters. Under go test -short, a test that asks for one is skipped.
//
// The simulated kubelets keep a pod's Ready condition in step with ContainersReady, and undo any other change to it.
// To make a pod unready, set both conditions, or annotate it with ManualStatus.
package testcluster

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/local"
)

const (
	// SharedNodes is the size of the shared cluster. Its nodes are node-0 and so on, in zone-0 to zone-2.
	SharedNodes = 6
	// ManualStatus is the annotation that leaves a pod's status to the test: it is scheduled, but stays Pending until patched.
	ManualStatus = "plimsoll.dev/manual-status"
	// testsAtOnce is more than a small machine has cores, as a test on a cluster mostly waits.
	testsAtOnce = 4
)

// shared is the one cluster of a test binary.
var shared struct {
	once    sync.Once
	cluster clusters.Cluster
	err     error
}

// Main runs a package's tests, then destroys the shared cluster. Call it from TestMain, which need not exit itself.
func Main(m *testing.M) int {
	RunAtOnce(testsAtOnce)
	code := m.Run()
	if shared.cluster != nil {
		if err := shared.cluster.Close(context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, "closing the shared cluster:", err)
		}
	}
	return code
}

// RunAtOnce lets at least n parallel tests run at once, also on fewer cores. Call it from TestMain.
// The flag -parallel still overrides it.
func RunAtOnce(n int) {
	// Ginkgo refuses to run if the flag counts as given, as it would after flag.Set.
	parallel := flag.Lookup("test.parallel").Value.(flag.Getter)
	if parallel.Get().(int) < n {
		_ = parallel.Set(strconv.Itoa(n)) // any number is valid
	}
}

// SkipIfShort skips the test under go test -short. Shared and New call it. A test that starts a cluster in another way,
// such as through a scenario or the command line, calls it first.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a real cluster, and -short starts none")
	}
}

// Shared returns the test binary's cluster, and starts it on first use. Tests must leave its nodes and components alone.
func Shared(t testing.TB) clusters.Cluster {
	t.Helper()
	SkipIfShort(t)
	// The gates bring fields that the oldest supported libraries lack.
	spec := clusters.Spec{Nodes: SharedNodes, FeatureGates: map[string]bool{"HostnameOverride": true, "ContainerRestartRules": true}}
	shared.once.Do(func() { shared.cluster, shared.err = create(t, spec) })
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	return shared.cluster
}

// New starts a cluster that is destroyed when the test ends.
func New(t testing.TB, spec clusters.Spec) clusters.Cluster {
	t.Helper()
	SkipIfShort(t)
	cluster, err := create(t, spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cluster.Close(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return cluster
}

// create takes the version from $PLIMSOLL_TEST_KUBERNETES unless spec names one.
func create(t testing.TB, spec clusters.Spec) (clusters.Cluster, error) {
	if spec.KubernetesVersion == "" {
		spec.KubernetesVersion = os.Getenv("PLIMSOLL_TEST_KUBERNETES")
	}
	return local.Create(context.Background(), spec, clusters.Options{Progress: func(line string) { t.Log(line) }})
}

// Namespace makes a namespace that is ready for pods, and starts its deletion when the test ends.
func Namespace(t testing.TB, cluster clusters.Cluster) string {
	t.Helper()
	core, err := corev1client.NewForConfig(cluster.Config())
	if err != nil {
		t.Fatal(err)
	}
	wanted := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	ns, err := core.Namespaces().Create(t.Context(), wanted, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_ = core.Namespaces().Delete(ctx, ns.Name, metav1.DeleteOptions{}) // the cluster may be stopped or gone
	})
	// Making the account here spares a wait for the controller manager, which may be stopped.
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	_, err = core.ServiceAccounts(ns.Name).Create(t.Context(), account, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		t.Fatal(err)
	}
	return ns.Name
}

// Eventually polls check until it returns nil, and fails the test with its last error after two minutes.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	var last error
	err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	if err != nil {
		t.Fatalf("gave up waiting: %v", last)
	}
}
