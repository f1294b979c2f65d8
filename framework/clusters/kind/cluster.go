package kind

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gofrs/flock"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	kindlog "sigs.k8s.io/kind/pkg/log"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/process"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/simnodes"
	"github.com/plimsoll/plimsoll/reports"
)

const controlPlaneLabel = "node-role.kubernetes.io/control-plane"

type cluster struct {
	record
	opts  clusters.Options
	dir   string       // holds the record; empty for a cluster of the user's
	owner *flock.Flock // set if the cluster ends with this handle

	kubeconfig []byte
	config     *rest.Config
	core       corev1client.CoreV1Interface
	apps       appsv1client.AppsV1Interface

	mu       sync.Mutex
	kubelets *process.Group // nil until this handle has added simulated nodes
}

var _ interface {
	clusters.Cluster
	clusters.NodeStopper
	clusters.NodeAdder
	clusters.ComponentStopper
	clusters.ComponentReader
	clusters.LogCollector
} = (*cluster)(nil)

// connect reads the kubeconfig from the control plane's container, and makes clients without calling the cluster.
func (c *cluster) connect(ctx context.Context) error {
	var text string
	err := untilCancelled(ctx, func() (err error) {
		text, err = c.Engine.provider(kindlog.NoopLogger{}).KubeConfig(c.KindName, false)
		return oneLine(err)
	})
	if err != nil {
		return err
	}
	c.kubeconfig = []byte(text)
	c.config, err = clientcmd.RESTConfigFromKubeConfig(c.kubeconfig)
	if err != nil {
		return err
	}
	c.config.QPS = -1
	c.core, err = corev1client.NewForConfig(c.config)
	if err != nil {
		return err
	}
	c.apps, err = appsv1client.NewForConfig(c.config)
	return err
}

func (c *cluster) realNodes(ctx context.Context) ([]corev1.Node, error) {
	list, err := c.core.Nodes().List(ctx, metav1.ListOptions{LabelSelector: "!" + simnodes.Label})
	if err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	return list.Items, nil
}

// describe learns the real nodes and their version.
func (c *cluster) describe(ctx context.Context) error {
	containers, err := c.Engine.containers(ctx, c.KindName)
	if err != nil {
		return err
	}
	nodes, err := c.realNodes(ctx)
	if err != nil {
		return err
	}
	c.ControlPlanes, c.Workers = nil, nil
	for _, name := range containers {
		i := slices.IndexFunc(nodes, func(node corev1.Node) bool { return node.Name == name })
		if strings.HasSuffix(name, "-external-load-balancer") {
			continue
		} else if i < 0 {
			return fmt.Errorf("node %s has not registered", name)
		}
		if _, controls := nodes[i].Labels[controlPlaneLabel]; controls {
			c.ControlPlanes, c.Version = append(c.ControlPlanes, name), nodes[i].Status.NodeInfo.KubeletVersion
		} else {
			c.Workers = append(c.Workers, name)
		}
	}
	if len(c.ControlPlanes) == 0 {
		return errors.New("no node is a control plane")
	}
	return nil
}

// takesPods returns nil once the cluster is at rest, so that its own start is not measured.
// With ownCNI, a node that lacks only a network plugin counts: the scenario is to install that.
func (c *cluster) takesPods(ctx context.Context, ownCNI bool) error {
	nodes, err := c.realNodes(ctx)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		var ready corev1.NodeCondition
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady {
				ready = condition
			}
		}
		if ownCNI && strings.Contains(ready.Message, "NetworkPluginNotReady") {
			continue
		}
		if ready.Status != corev1.ConditionTrue ||
			slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }) {
			return fmt.Errorf("node %s is not ready: %s", node.Name, ready.Message)
		}
	}
	if _, err := c.core.ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{}); err != nil {
		return fmt.Errorf("pods would be refused: %w", err)
	}
	return c.checkDaemonSets(ctx, true)
}

func (c *cluster) Info() reports.Cluster {
	return reports.Cluster{
		Name:              c.Spec.Name,
		Provider:          clusters.Kind,
		KubernetesVersion: c.Version,
		Nodes:             max(len(c.Workers), 1) + c.Spec.SimulatedNodes, // a lone control plane takes workloads
		SimulatedNodes:    c.Spec.SimulatedNodes,
		PodDelays:         c.Spec.PodDelays(),
	}
}

func (c *cluster) Config() *rest.Config        { return rest.CopyConfig(c.config) }
func (c *cluster) Kubeconfig() ([]byte, error) { return slices.Clone(c.kubeconfig), nil }
func (c *cluster) Disposable() bool            { return c.owner != nil }

func (c *cluster) Close(ctx context.Context) error {
	if !c.Disposable() {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.destroy(ctx)
}

// CollectLogs saves what `kind export logs` does, and the log of the simulated nodes.
func (c *cluster) CollectLogs(ctx context.Context, dir string) error {
	err := untilCancelled(ctx, func() error {
		return oneLine(c.Engine.provider(kindlog.NoopLogger{}).CollectLogs(c.KindName, dir))
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kubelets != nil {
		return errors.Join(err, c.kubelets.CopyLogs(dir))
	} else if c.dir != "" {
		return errors.Join(err, process.Detached(c.dir).CopyLogs(dir))
	}
	return err
}
