//go:build kind

package kind_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
)

const (
	bin = "../../bin/"
	// patience allows for a very busy machine.
	patience = 6 * time.Minute
	// usersKubeconfig stands for the user's own. kind would rewrite it, and drop the comment.
	usersKubeconfig = "# mine\napiVersion: v1\nkind: Config\n"
)

func TestKind(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(patience)
	SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	RunSpecs(t, "kind")
}

var _ = BeforeSuite(func() {
	Expect(os.Getenv("PLIMSOLL_KIND_IMAGE")).NotTo(BeEmpty(), "run these tests with `make test-kind`")
	Expect(net.Interfaces()).To(HaveLen(1), "these tests need a network namespace with only loopback: use `make test-kind`")

	// Records go to a cache of the suite's own. Its programs are the user's, as none can be fetched here.
	cache := os.Getenv("PLIMSOLL_CACHE")
	if cache == "" {
		base, err := os.UserCacheDir()
		Expect(err).NotTo(HaveOccurred())
		cache = filepath.Join(base, "plimsoll")
	}
	dir := GinkgoT().TempDir()
	Expect(os.Symlink(filepath.Join(cache, "programs"), filepath.Join(dir, "programs"))).To(Succeed())
	GinkgoT().Setenv("PLIMSOLL_CACHE", dir)
	GinkgoT().Setenv("GITHUB_STEP_SUMMARY", "") // some runs fail on purpose

	GinkgoT().Setenv("KUBECONFIG", filepath.Join(dir, "kubeconfig"))
	Expect(os.WriteFile(os.Getenv("KUBECONFIG"), []byte(usersKubeconfig), 0o600)).To(Succeed())
	podman("load", "--input", bin+"operator-image.tar")
})

func start(args ...string) *gexec.Session {
	GinkgoHelper()
	session, err := gexec.Start(exec.Command(bin+"plimsoll", args...), GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { session.Terminate().Wait(patience) })
	return session
}

// plimsoll runs the command to its end, and checks its exit code.
func plimsoll(code int, args ...string) (stdout, stderr string) {
	GinkgoHelper()
	session := start(args...).Wait(patience)
	Expect(session.ExitCode()).To(Equal(code), "the exit code of plimsoll %s", args)
	return string(session.Out.Contents()), string(session.Err.Contents())
}

func podman(args ...string) string {
	GinkgoHelper()
	out, err := exec.Command("podman", args...).CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "podman %s: %s", args, out)
	return strings.TrimSpace(string(out))
}

func containers() []string {
	GinkgoHelper()
	return strings.Fields(podman("ps", "--all", "--format", "{{.Names}}"))
}

func expectNothingLeft() {
	GinkgoHelper()
	cache := os.Getenv("PLIMSOLL_CACHE")
	Expect(containers()).To(BeEmpty())
	Expect(podman("volume", "ls", "--quiet")).To(BeEmpty())
	Expect(filepath.Glob(filepath.Join(cache, "kind", "clusters", "*"))).To(BeEmpty())
	Expect(processesIn(cache)).To(BeEmpty())
	Expect(os.ReadFile(os.Getenv("KUBECONFIG"))).To(BeEquivalentTo(usersKubeconfig))
}

// processesIn finds the processes that work under a folder, as the simulated kubelets do.
func processesIn(dir string) (found []string) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd") // the pattern is valid
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil && strings.HasPrefix(target, dir) {
			found = append(found, link)
		}
	}
	return found
}

// site is a kept cluster.
type site struct {
	kubeconfig string
	core       corev1client.CoreV1Interface
	apps       appsv1client.AppsV1Interface
}

func connect(kubeconfig string) site {
	GinkgoHelper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	Expect(err).NotTo(HaveOccurred())
	return site{kubeconfig, corev1client.NewForConfigOrDie(config), appsv1client.NewForConfigOrDie(config)}
}

// up makes one control plane and two workers, until the specs of the calling container are over.
func up(name string, flags ...string) site {
	GinkgoHelper()
	kubeconfig := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	plimsoll(0, append([]string{"cluster", "up", "--cluster", "kind", "--name", name, "--nodes", "2", "--kubeconfig", kubeconfig}, flags...)...)
	DeferCleanup(func() {
		out, err := exec.Command(bin+"plimsoll", "cluster", "down", "--name", name).CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), "%s", out)
		expectNothingLeft()
	})
	return connect(kubeconfig)
}

// outcome is a run's report, and its folder.
type outcome struct {
	*reports.Report
	dir string
}

func (s site) run(code int, scenario string, flags ...string) outcome {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	plimsoll(code, append([]string{"run", scenario, "--kubeconfig", s.kubeconfig, "--report-dir", dir}, flags...)...)
	o := readOutcome(dir)
	Expect(o.Trust.LeftOver).To(BeEmpty())
	return o
}

func readOutcome(dir string) outcome {
	GinkgoHelper()
	report, err := store.Read(filepath.Join(dir, "report.json"))
	Expect(err).NotTo(HaveOccurred())
	return outcome{report, dir}
}

func (o outcome) result(identifier string) reports.Result {
	GinkgoHelper()
	for _, result := range o.Measurements {
		if result.Identifier == identifier {
			return result
		}
	}
	Fail("the report has no measurement " + identifier)
	return reports.Result{}
}

// values maps the names of a measurement's metrics to their values.
func (o outcome) values(identifier string) map[string]float64 {
	GinkgoHelper()
	values := map[string]float64{}
	for _, metric := range o.result(identifier).Metrics {
		values[metric.Name] = metric.Value
	}
	return values
}

func has(metric string, value int) OmegaMatcher {
	return HaveKeyWithValue(metric, BeNumerically("==", value))
}

func hasAbove(metric string, value int) OmegaMatcher {
	return HaveKeyWithValue(metric, BeNumerically(">", value))
}
