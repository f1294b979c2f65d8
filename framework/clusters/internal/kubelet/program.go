// Package kubelet plays the kubelets of a cluster's simulated nodes, their device drivers, and the provisioner of their volumes.
//
// It runs as a process of its own, so that a kept cluster outlives the command that made it. That process is the
// running executable, started again: see [Config.Program].
//
// What becomes of a pod is decided in lifecycle.go and the files that it calls on, with no I/O and no clock.
// pods.go, nodes.go, devices.go and volumes.go watch the cluster and write to it.
package kubelet

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/framework/clusters/internal/process"
	"github.com/plimsoll/plimsoll/internal/kube"
)

const (
	// programName is the program's name in its group.
	programName = "kubelet"
	// marker is the first argument of an executable that is started to play the kubelets.
	marker = "plimsoll-simulated-kubelet"
)

// Config says how the simulated nodes behave. No field has a default.
type Config struct {
	// Dir is the group's folder, and Kubeconfig is a file in it.
	Dir, Kubeconfig string
	Timing          Timing
	LeaseDuration   time.Duration
	// Volumes makes volumes for the claims of [Provisioner].
	Volumes bool
}

// Program returns the command that starts the running executable as the kubelets.
func (c Config) Program() (process.Program, error) {
	self, err := os.Executable()
	if err != nil {
		return process.Program{}, fmt.Errorf("finding the program that simulates the nodes: %w", err)
	}
	config, err := json.Marshal(c)
	return process.Program{Name: programName, Path: self, Args: []string{marker, string(config)}, Inherit: true}, err
}

// init turns the process into the kubelets if Program's command started it, and otherwise does nothing.
// The executable may be a user's test binary, whose main function cannot be asked to do this.
func init() { //nolint:gochecknoinits // the one hook that every executable with this package has
	if len(os.Args) == 3 && os.Args[1] == marker {
		log.Fatal(serve(os.Args[2]))
	}
}

// serve returns only if it cannot start.
func serve(encodedConfig string) error {
	var c Config
	if err := json.Unmarshal([]byte(encodedConfig), &c); err != nil {
		return err
	}
	if err := os.Chdir(c.Dir); err != nil {
		return err
	}
	// One core starts more pods than a control plane can bind, and a second would mostly spin.
	runtime.GOMAXPROCS(1)
	return c.run(context.Background())
}

// run plays the kubelets until ctx ends.
func (c Config) run(ctx context.Context) error {
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	if err != nil {
		return err
	}
	config.UserAgent = programName // which the API server takes for the field manager
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	// HTTP/1 costs both ends less than HTTP/2. The pods have connections of their own, so that no lease waits for them.
	client, err := kube.New(config, kube.Options{Traffic: kube.Watches})
	if err != nil {
		return err
	}
	podClient, err := client.For(kube.Watches)
	if err != nil {
		return err
	}
	nodes, err := newNodes(client, podClient, c)
	if err != nil {
		return err
	}
	pods := nodes.pods
	if c.Volumes {
		if err := serveVolumes(ctx, client); err != nil {
			return err
		}
	}
	// No pod gets an address until all addresses in use are known. A node's lease then shows that its pods are served.
	nodes.watch(ctx)
	pods.watch(ctx)
	pods.queue.work(ctx, podWorkers, pods.sync)
	nodes.queue.work(ctx, nodeWorkers, nodes.sync)
	<-ctx.Done()
	return ctx.Err()
}
