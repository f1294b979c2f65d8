package suite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/provision"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/internal/redact"
)

const (
	cleanupLimit = 5 * time.Minute
	accountLimit = time.Minute
)

// T is what the package needs of *testing.T or GinkgoT().
type T interface {
	expect.T
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
}

// Cluster is a suite's cluster.
type Cluster struct {
	spec   clusters.Spec
	handle clusters.Cluster
	// borrowed is set in the parallel processes that did not make the cluster, and have only its API.
	borrowed bool

	running *processes.Set
	setOnce sync.Once
	// namespaces has the names that Namespace has made, and reactors the name of each reactor that is at work.
	namespaces, reactors sync.Map
}

// Start makes a local or kind cluster, or reaches an existing one, for the length of t.
// The zero spec is a local cluster of three nodes. ctx bounds only the start.
//
// Called in a BeforeSuite under `ginkgo -p`, it gives each process its own cluster. For one in all, see [Share].
func Start(ctx context.Context, t T, spec clusters.Spec) *Cluster {
	t.Helper()
	handle, err := provision.Start(ctx, spec, clusters.Options{Progress: logTo(t)})
	if err != nil {
		fatalf(t, "start the cluster: %v", err)
		return nil
	}
	cleanUp(ctx, t, "close the cluster", handle.Close)
	return &Cluster{spec: spec, handle: handle}
}

// Provider returns the provider's own handle, with the cluster's Info and Kubeconfig.
func (c *Cluster) Provider() clusters.Cluster {
	if c.handle == nil {
		panic("suite: a shared cluster exists only once the specs run: use it inside It or BeforeEach")
	}
	return c.handle
}

// Config returns a copy of the client configuration.
func (c *Cluster) Config() *rest.Config { return c.Provider().Config() }

// Expect returns the test's view of the cluster, for the matchers of package expect.
func (c *Cluster) Expect(t T, options ...expect.Option) *expect.Cluster {
	t.Helper()
	defaults := []expect.Option{expect.WithCluster(c.Provider()), expect.WithProcesses(c.processes())}
	return expect.New(t, c.Config(), append(defaults, options...)...)
}

// Namespace makes a namespace with a new name, and waits until it takes pods. Its deletion starts when t ends.
func (c *Cluster) Namespace(ctx context.Context, t T) string {
	t.Helper()
	core, err := corev1client.NewForConfig(c.Config())
	var made *corev1.Namespace
	if err == nil {
		made, err = core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "e2e-"}}, metav1.CreateOptions{})
	}
	if err != nil {
		fatalf(t, "create a namespace: %v", err)
		return ""
	}
	c.namespaces.Store(made.Name, true)
	cleanUp(ctx, t, "delete namespace "+made.Name, func(ctx context.Context) error {
		if err := core.Namespaces().Delete(ctx, made.Name, *metav1.NewPreconditionDeleteOptions(string(made.UID))); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
	var last error
	err = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, accountLimit, true, func(ctx context.Context) (bool, error) {
		_, last = core.ServiceAccounts(made.Name).Get(ctx, "default", metav1.GetOptions{})
		return last == nil, nil
	})
	if err != nil {
		fatalf(t, "namespace %s takes no pods: %v", made.Name, errors.Join(err, last))
	}
	return made.Name
}

// GomegaString keeps Gomega from printing the cluster's fields, and with them its credentials.
func (c *Cluster) GomegaString() string { return "the suite's cluster" }

// redactf formats a text for a test's output, without the secrets of the environment or any that show by their shape.
func redactf(format string, args ...any) string {
	redactor := redact.New()
	redactor.AddEnviron(os.Environ())
	return redactor.Text(fmt.Sprintf(format, args...))
}

func fatalf(t T, format string, args ...any) {
	t.Helper()
	t.Fatalf("%s", redactf(format, args...))
}

func logTo(t T) func(string) { return func(line string) { t.Logf("%s", redactf("%s", line)) } }

// cleanUp runs f when t ends, by which time ctx usually has too.
func cleanUp(ctx context.Context, t T, what string, f func(context.Context) error) {
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupLimit)
		defer cancel()
		if err := f(ctx); err != nil {
			t.Errorf("%s", redactf("%s: %v", what, err))
		}
	})
}
