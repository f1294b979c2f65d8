// Package local runs a real Kubernetes control plane on loopback, with simulated nodes that run no containers.
//
// It needs neither root nor a container engine, and gets its programs itself on first use.
// Its clusters implement every optional interface of package clusters.
package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/etcd"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/process"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/simnodes"
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/reports"
)

type cluster struct {
	*simnodes.Nodes
	group      *process.Group
	state      state
	kubeconfig []byte
	// admin and load are one user, by certificate and by token.
	admin, load *rest.Config
	// observer has the same rights. Priority and fairness queues by user, so it does not wait behind the load.
	observer *rest.Config
	// supervisor runs the cluster. No role or flow schema that a test changes can stand in its way.
	supervisor *rest.Config
	http       *http.Client // with the supervisor's certificate, which every component accepts

	etcd func() (*etcd.Client, error)
	// mark is the state that Reset returns to.
	mark mark
	// kindsLearnt is the revision up to which the garbage collector knows the custom kinds.
	kindsLearnt int64

	died           chan error
	stopSupervisor func()
}

var _ interface {
	clusters.Cluster
	clusters.NodeStopper
	clusters.NodeAdder
	clusters.ComponentStopper
	clusters.ComponentReader
	clusters.LogCollector
	clusters.Supervised
	clusters.ChangeReader
	clusters.Resetter
	kube.TokenHolder
} = (*cluster)(nil)

// connect makes the clients for the cluster in a group's folder, without calling it.
func connect(group *process.Group, s state) (*cluster, error) {
	c := &cluster{group: group, state: s, died: make(chan error, 1)}
	c.etcd = sync.OnceValues(func() (*etcd.Client, error) { return etcd.New(s.Addresses.url(programs.Etcd), c.etcdCredentials()) })
	var err error
	c.kubeconfig, err = os.ReadFile(filepath.Join(group.Dir(), adminKubeconfig))
	if err != nil {
		return nil, err
	}
	var adminErr, loadErr, observerErr, supervisorErr error
	c.admin, adminErr = c.readConfig(adminKubeconfig)
	c.load, loadErr = c.readConfig(loadKubeconfig)
	c.observer, observerErr = c.readConfig(observerKubeconfig)
	c.supervisor, supervisorErr = c.readConfig(supervisorKubeconfig)
	if err := errors.Join(adminErr, loadErr, observerErr, supervisorErr); err != nil {
		return nil, err
	}
	tlsConfig, err := rest.TLSConfigFor(c.supervisor)
	if err != nil {
		return nil, err
	}
	c.http = &http.Client{Transport: &http.Transport{TLSClientConfig: tlsConfig}}
	return c, nil
}

func (c *cluster) readConfig(file string) (*rest.Config, error) {
	content, err := os.ReadFile(filepath.Join(c.group.Dir(), file))
	if errors.Is(err, fs.ErrNotExist) {
		content, err = c.kubeconfig, nil // in a cluster that an earlier release kept, the admin does everything
	}
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(content)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	return config, nil
}

func (c *cluster) simulation() simnodes.Config {
	return simnodes.Config{Spec: c.state.Spec, KubeletVersion: c.state.Version, Volumes: true}
}

func (c *cluster) Info() reports.Cluster {
	nodes := c.state.Spec.Nodes + c.state.Spec.GroupedNodes()
	return reports.Cluster{
		Name:              c.state.Spec.Name,
		Provider:          clusters.Local,
		KubernetesVersion: c.state.Version,
		Nodes:             nodes,
		SimulatedNodes:    nodes,
		PodDelays:         c.state.Spec.PodDelays(),
		Tuning:            c.state.Tuning,
	}
}

func (c *cluster) Config() *rest.Config         { return rest.CopyConfig(c.admin) }
func (c *cluster) TokenConfig() *rest.Config    { return rest.CopyConfig(c.load) }
func (c *cluster) ObserverConfig() *rest.Config { return rest.CopyConfig(c.observer) }
func (c *cluster) Kubeconfig() ([]byte, error)  { return slices.Clone(c.kubeconfig), nil }
func (c *cluster) Disposable() bool             { return !c.state.Kept }
func (c *cluster) Died() <-chan error           { return c.died }

func (c *cluster) CollectLogs(_ context.Context, dir string) error { return c.group.CopyLogs(dir) }

func (c *cluster) Close(context.Context) error {
	c.stopSupervisor()
	c.http.CloseIdleConnections()
	if c.state.Kept {
		return nil
	}
	return c.group.Destroy()
}

// get reads a path from one of the programs.
func (c *cluster) get(ctx context.Context, program, path string) ([]byte, error) {
	return c.getWith(ctx, c.http, program, path)
}

func (c *cluster) getWith(ctx context.Context, client *http.Client, program, path string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.state.Addresses.url(program)+path, nil)
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", program, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s with %s", program, path, resp.Status)
	}
	return body, err
}

func (c *cluster) answers(program, path string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := c.get(ctx, program, path)
		return err
	}
}
