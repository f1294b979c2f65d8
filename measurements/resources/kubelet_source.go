package resources

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters/endpoint"
	"github.com/plimsoll/plimsoll/internal/exposition"
)

const (
	scrapeLimit     = 10 * time.Second
	parallelScrapes = 16
)

type containerID struct{ Namespace, Pod, Container string }

func (id containerID) String() string { return id.Namespace + "/" + id.Pod + "/" + id.Container }

// reading is what a kubelet last saw of a container.
type reading struct {
	ID                 containerID
	Memory, CPUSeconds float64
	// Started tells one run of a container from the next.
	Started float64
	// Stamp is when the reading was taken, on the node's clock. It is compared only with other stamps.
	Stamp int64
}

// nodeScrape is one answer of a node. Trouble is why there are no readings, and Refused says that waiting is no use.
type nodeScrape struct {
	Readings           []reading
	Trouble            string
	Simulated, Refused bool
}

// kubelets returns the function that reads a node's containers in the config's namespace.
func kubelets(env *framework.Env, config Config) (func(context.Context, string) nodeScrape, error) {
	core, err := corev1client.NewForConfig(env.Config())
	slots := make(chan struct{}, parallelScrapes)
	return func(ctx context.Context, node string) nodeScrape {
		slots <- struct{}{}
		defer func() { <-slots }()
		readings, err := readKubelet(ctx, core, node)
		if err != nil {
			return nodeScrape{
				Trouble:   err.Error(),
				Simulated: errors.Is(err, endpoint.ErrSimulated),
				Refused:   apierrors.IsForbidden(err),
			}
		}
		inAnotherNamespace := func(r reading) bool { return config.Namespace != "" && r.ID.Namespace != config.Namespace }
		return nodeScrape{Readings: slices.DeleteFunc(readings, inAnotherNamespace)}
	}, err
}

func readKubelet(ctx context.Context, core corev1client.CoreV1Interface, node string) ([]reading, error) {
	ctx, cancel := context.WithTimeout(ctx, scrapeLimit)
	defer cancel()
	if err := endpoint.Reachable(ctx, core, node); err != nil {
		return nil, err
	}
	request := core.RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy").Suffix("metrics", "resource")
	answer := request.SetHeader("Accept", "text/plain").MaxRetries(0).Do(ctx)
	if err := answer.Error(); err != nil {
		return nil, err
	}
	text, _ := answer.Raw() // its error is the one above
	return parse(text)
}

// parse leaves out a container with no memory, which is how a kubelet shows one that it has not read.
func parse(text []byte) ([]reading, error) {
	const (
		cpuName     = "container_cpu_usage_seconds_total"
		startedName = "container_start_time_seconds"
		memoryName  = "container_memory_working_set_bytes"
	)
	cpu, started, readings := map[containerID]float64{}, map[containerID]float64{}, []reading{}
	request := exposition.Request{Names: map[string]bool{cpuName: true, startedName: true, memoryName: true}}
	err := request.Read(bytes.NewReader(text), exposition.Text, func(s exposition.Sample) error {
		id := containerID{s.Labels["namespace"], s.Labels["pod"], s.Labels["container"]}
		isUsable := s.Value >= 0 && s.Value < 1e18 // neither NaN nor infinite
		switch {
		case !isUsable:
		case s.Name == cpuName:
			cpu[id] = s.Value
		case s.Name == startedName:
			started[id] = s.Value
		case s.Value > 0:
			readings = append(readings, reading{ID: id, Memory: s.Value, Stamp: s.Millis})
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("its metrics cannot be read: %w", err)
	}
	readings = slices.DeleteFunc(readings, func(r reading) bool {
		_, hasCPU := cpu[r.ID]
		return !hasCPU
	})
	for i, r := range readings {
		readings[i].CPUSeconds, readings[i].Started = cpu[r.ID], started[r.ID]
	}
	return readings, nil
}
