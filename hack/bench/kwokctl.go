package main

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

// loadSeconds is how long rate.yaml makes pods.
const loadSeconds = 10

// searchPeerRate is the search of rate.yaml, for ClusterLoader2 on clusters from kwokctl.
func (b *bench) searchPeerRate(ctx context.Context) (float64, error) {
	const lowest, steps = 25, 63
	rateAt := func(step int) int { return int(lowest * math.Pow(1.05, float64(step))) }
	var errs []error
	firstFailure := sort.Search(steps, func(step int) bool {
		passed, err := b.peerKeepsUp(ctx, rateAt(step))
		errs = append(errs, err)
		return !passed
	})
	if firstFailure == 0 {
		errs = append(errs, fmt.Errorf("ClusterLoader2 fails even at %d pods a second", lowest))
	}
	if err := errors.Join(errs...); err != nil {
		return 0, err
	}
	rate := float64(rateAt(firstFailure - 1))
	fmt.Printf("  %-24s %4.0f pods a second\n", "ClusterLoader2", rate)
	return rate, nil
}

func (b *bench) peerKeepsUp(ctx context.Context, rate int) (passed bool, err error) {
	overrides := filepath.Join(b.scratch, "overrides.yaml")
	if err := os.WriteFile(overrides, fmt.Appendf(nil, "CL2_RATE: %d\nCL2_TOTAL: %d\n", rate, rate*loadSeconds), 0o600); err != nil {
		return false, err
	}
	err = b.onKwokctlCluster(ctx, func(kubeconfig string) error {
		// Each of its clients sends at most 100 requests a second.
		_, err := b.runClusterLoader(ctx, kubeconfig, "pods.yaml", "--testoverrides="+overrides, "--k8s-clients-number=10")
		return err
	})
	if err != nil {
		return false, err
	}
	p99, startupErr := startupP99(b.reportDir())
	making, stepErr := stepSeconds(b.reportDir(), "Make pods")
	return p99 < 1000 && making <= loadSeconds/0.95, errors.Join(startupErr, stepErr)
}

// onKwokctlCluster starts a cluster with kwokctl's defaults, from the programs that the local cluster uses.
func (b *bench) onKwokctlCluster(ctx context.Context, use func(kubeconfig string) error) (err error) {
	kwokctl := func(ctx context.Context, args ...string) error {
		command := exec.CommandContext(ctx, b.kwokctl, args...)
		command.Env = append(command.Environ(), "KWOK_WORKDIR="+filepath.Join(b.scratch, "kwok"))
		_, err := output(command)
		return err
	}
	config, kubeconfig := filepath.Join(b.scratch, "kwokctl.yaml"), filepath.Join(b.scratch, "kwok.kubeconfig")
	const onLoopback = "apiVersion: config.kwok.x-k8s.io/v1alpha1\nkind: KwokctlConfiguration\noptions: {bindAddress: 127.0.0.1}\n"
	if err := os.WriteFile(config, []byte(onLoopback), 0o600); err != nil {
		return err
	}
	create := []string{
		"create", "cluster", "--runtime=binary", "--wait=1m", "--config=" + config, "--kubeconfig=" + kubeconfig,
		"--kwok-controller-binary=" + filepath.Join(filepath.Dir(b.kwokctl), "kwok"),
		"--extra-args=kube-apiserver=advertise-address=192.0.2.1", // it refuses a loopback address, and nothing dials this one
	}
	programs, err := output(exec.CommandContext(ctx, "go", "run", "./framework/clusters/internal/fetch", "all", ""))
	if err != nil {
		return err
	}
	for path := range strings.Lines(string(programs)) {
		path = strings.TrimSpace(path)
		create = append(create, "--"+filepath.Base(path)+"-binary="+path)
	}
	defer func() {
		err = errors.Join(err, kwokctl(context.WithoutCancel(ctx), "delete", "cluster", "--kubeconfig="+kubeconfig))
	}()
	if err := kwokctl(ctx, create...); err != nil {
		return err
	}
	if err := kwokctl(ctx, "scale", "node", "--replicas="+strconv.Itoa(nodes)); err != nil {
		return err
	}
	if err := awaitNodes(ctx, kubeconfig); err != nil {
		return err
	}
	return use(kubeconfig)
}

// awaitNodes waits until the nodes have lost the taint that they start with.
func awaitNodes(ctx context.Context, kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	isTainted := func(node corev1.Node) bool { return len(node.Spec.Taints) > 0 }
	return wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		list, err := core.Nodes().List(ctx, metav1.ListOptions{})
		return err == nil && !slices.ContainsFunc(list.Items, isTainted), err
	})
}

// startupP99 reads, in milliseconds, how long the slowest pods of a ClusterLoader2 run took to start.
func startupP99(dir string) (float64, error) {
	files, _ := filepath.Glob(filepath.Join(dir, "PodStartupLatency_*.json"))
	if len(files) != 1 {
		return 0, fmt.Errorf("%s has %d summaries of PodStartupLatency", dir, len(files))
	}
	var summary struct {
		DataItems []struct {
			Data   struct{ Perc99 float64 }
			Labels struct{ Metric string }
		}
	}
	if err := readFile(files[0], json.Unmarshal, &summary); err != nil {
		return 0, err
	}
	for _, item := range summary.DataItems {
		if item.Labels.Metric == "pod_startup" {
			return item.Data.Perc99, nil
		}
	}
	return 0, fmt.Errorf("%s has no pod_startup", files[0])
}

// stepSeconds reads how long a step of a ClusterLoader2 run took.
func stepSeconds(dir, step string) (float64, error) {
	var suite struct {
		Cases []struct {
			Name    string  `xml:"name,attr"`
			Seconds float64 `xml:"time,attr"`
		} `xml:"testcase"`
	}
	if err := readFile(filepath.Join(dir, "junit.xml"), xml.Unmarshal, &suite); err != nil {
		return 0, err
	}
	for _, c := range suite.Cases {
		if strings.HasSuffix(c.Name, step) {
			return c.Seconds, nil
		}
	}
	return 0, fmt.Errorf("the run in %s has no step %q", dir, step)
}

func readFile(path string, unmarshal func([]byte, any) error, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return unmarshal(data, into)
}
