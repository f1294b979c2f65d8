package resources

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	scrapeLimit     = 10 * time.Second
	parallelScrapes = 16
)

var errSimulated = errors.New("it is simulated, and runs no containers")

// refused reports whether a scrape failed for good, so that waiting is no use.
func refused(err error) bool { return apierrors.IsForbidden(err) }

type containerID struct{ namespace, pod, container string }

func (id containerID) String() string { return id.namespace + "/" + id.pod + "/" + id.container }

// reading is what a kubelet last saw of a container.
type reading struct {
	memory, cpuSeconds float64
	// started tells one run of a container from the next.
	started float64
	// stamp is when the reading was taken, on the node's clock. It is compared only with other stamps.
	stamp int64
}

type kubelets struct{ core corev1client.CoreV1Interface }

// readAll calls got for each node, unless ctx ends first.
func (k kubelets) readAll(ctx context.Context, nodes []string, got func(node string, readings map[containerID]reading, err error)) {
	var group errgroup.Group
	group.SetLimit(parallelScrapes)
	for _, node := range nodes {
		group.Go(func() error {
			if readings, err := k.read(ctx, node); ctx.Err() == nil {
				got(node, readings, err)
			}
			return nil
		})
	}
	_ = group.Wait() // errors go to got
}

// read looks at the node first, each time: the address of a simulated one may be anybody's.
func (k kubelets) read(ctx context.Context, name string) (map[containerID]reading, error) {
	ctx, cancel := context.WithTimeout(ctx, scrapeLimit)
	defer cancel()
	node, err := k.core.Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if simulated(node) {
		return nil, errSimulated
	}
	if !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}) {
		return nil, errors.New("it is not ready")
	}
	answer := k.core.RESTClient().Get().Resource("nodes").Name(name).SubResource("proxy").Suffix("metrics", "resource").MaxRetries(0).Do(ctx)
	if err := answer.Error(); err != nil {
		return nil, err
	}
	text, _ := answer.Raw() // its error is the one above
	return parse(text)
}

// simulated knows Plimsoll's nodes, those of kwok's other users, and kubemark's.
func simulated(node *corev1.Node) bool {
	info := node.Status.NodeInfo
	return node.Labels["plimsoll.dev/simulated"] != "" || node.Labels["type"] == "kwok" || node.Annotations["kwok.x-k8s.io/node"] != "" ||
		info.ContainerRuntimeVersion == "" || strings.HasPrefix(info.ContainerRuntimeVersion, "kwok") ||
		strings.HasPrefix(info.ContainerRuntimeVersion, "fake") || info.KubeletVersion == "fake"
}

// parse leaves out a container with no memory, which is how a kubelet shows one that it has not read.
func parse(text []byte) (map[containerID]reading, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("its metrics cannot be read: %w", err)
	}
	each := func(family string, visit func(id containerID, value float64, stamp int64)) {
		for _, metric := range families[family].GetMetric() {
			var id containerID
			for _, label := range metric.GetLabel() {
				switch label.GetName() {
				case "namespace":
					id.namespace = label.GetValue()
				case "pod":
					id.pod = label.GetValue()
				case "container":
					id.container = label.GetValue()
				}
			}
			// Two of the three are zero. The bounds keep out NaN and infinity.
			if value := metric.GetGauge().GetValue() + metric.GetCounter().GetValue() + metric.GetUntyped().GetValue(); value >= 0 && value < 1e18 {
				visit(id, value, metric.GetTimestampMs())
			}
		}
	}
	cpu, started, readings := map[containerID]float64{}, map[containerID]float64{}, map[containerID]reading{}
	each("container_cpu_usage_seconds_total", func(id containerID, value float64, _ int64) { cpu[id] = value })
	each("container_start_time_seconds", func(id containerID, value float64, _ int64) { started[id] = value })
	each("container_memory_working_set_bytes", func(id containerID, value float64, stamp int64) {
		if seconds, ok := cpu[id]; ok && value > 0 {
			readings[id] = reading{memory: value, cpuSeconds: seconds, started: started[id], stamp: stamp}
		}
	})
	return readings, nil
}
