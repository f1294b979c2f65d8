package simnodes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/kubelet"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/poll"
	"github.com/plimsoll/plimsoll/framework/internal/nodeinfo"
)

// longestPause is the most time between two looks at nodes that are to change.
const longestPause = 500 * time.Millisecond

// Nodes manages the simulated nodes of one cluster. It is a clusters.NodeStopper and a clusters.NodeAdder.
type Nodes struct {
	config Config
	core   corev1client.CoreV1Interface
	client corev1client.NodeInterface
	leases coordinationv1client.LeaseInterface
	adding sync.Mutex // keeps two callers from picking one address

	laggard atomic.Pointer[laggard]
}

// Nodes connects to a cluster.
func (c Config) Nodes(config *rest.Config) (*Nodes, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.ContentType = -1, "application/vnd.kubernetes.protobuf"
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	coordination, err := coordinationv1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Nodes{config: c, core: core, client: core.Nodes(), leases: coordination.Leases(corev1.NamespaceNodeLease)}, nil
}

// Names returns prefix-0 and so on, count of them.
func Names(prefix string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = prefix + "-" + strconv.Itoa(i)
	}
	return names
}

// AddNodes registers the nodes that do not exist yet, and waits until all of them take pods.
func (n *Nodes) AddNodes(ctx context.Context, names []string, labels map[string]string) error {
	if err := n.Register(ctx, names, n.config.Added(labels)); err != nil {
		return err
	}
	return poll.Until(ctx, longestPause, func(ctx context.Context) error { return n.Ready(ctx, names) })
}

// RegisterGroups creates the nodes of each group, and returns their names.
func (n *Nodes) RegisterGroups(ctx context.Context, groups []clusters.NodeGroup) (all []string, err error) {
	for _, group := range groups {
		names := Names(group.Name, group.Count)
		if err := n.Register(ctx, names, group); err != nil {
			return nil, err
		}
		all = append(all, names...)
	}
	return all, nil
}

// Register creates the nodes that do not exist yet, each in the emptiest zone, with a valid group's labels, taints, capacity and devices.
func (n *Nodes) Register(ctx context.Context, names []string, group clusters.NodeGroup) error {
	n.adding.Lock()
	defer n.adding.Unlock()
	if err := n.createClasses(ctx, group.Devices); err != nil {
		return err
	}
	list, err := n.client.List(ctx, metav1.ListOptions{LabelSelector: Label})
	if err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	zones := Names("zone", cmp.Or(n.config.Spec.Zones, 3))
	known, addresses, load := sets.New[string](), sets.New[string](), map[string]int{}
	for _, node := range list.Items {
		known.Insert(node.Name)
		load[node.Labels[corev1.LabelTopologyZone]]++
		for _, a := range node.Status.Addresses {
			addresses.Insert(a.Address)
		}
	}
	nodes := map[string]*corev1.Node{}
	address := netip.MustParseAddr("10.64.0.0")
	for _, name := range names {
		if known.Has(name) {
			continue
		}
		address = address.Next()
		for addresses.Has(address.String()) {
			address = address.Next()
		}
		zone := slices.MinFunc(zones, func(a, b string) int { return load[a] - load[b] })
		load[zone]++
		nodes[name] = n.config.node(name, zone, address, group)
	}
	return forEachNode(ctx, names, "creating", func(ctx context.Context, name string) error {
		if nodes[name] == nil {
			return nil
		}
		return n.create(ctx, nodes[name])
	})
}

// create sends the node as JSON, because client-go's type has no field for the features that it declares.
func (n *Nodes) create(ctx context.Context, node *corev1.Node) error {
	type status struct {
		corev1.NodeStatus
		DeclaredFeatures []string `json:"declaredFeatures,omitempty"`
	}
	body, err := json.Marshal(struct {
		*corev1.Node
		Status status `json:"status"`
	}{node, status{node.Status, declaredFeatures(n.config.KubeletVersion, n.config.Spec.FeatureGates)}})
	if err != nil {
		return err
	}
	return n.core.RESTClient().Post().Resource("nodes").SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
}

// node is Ready from the start, which saves a write.
func (c Config) node(name, zone string, address netip.Addr, group clusters.NodeGroup) *corev1.Node {
	size := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("32"),
		corev1.ResourceMemory:           resource.MustParse("256Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
		corev1.ResourcePods:             *resource.NewQuantity(int64(cmp.Or(c.Spec.PodsPerNode, 110)), resource.DecimalSI),
	}
	for name, amount := range group.Capacity {
		size[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	taints := slices.Clone(c.Taints)
	for _, text := range group.Taints {
		taint, _ := nodeinfo.ParseTaint(text) // validated
		taints = append(taints, taint)
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: deviceAnnotations(group.Devices), Labels: map[string]string{
			Label:                      "true",
			corev1.LabelHostname:       name,
			corev1.LabelOSStable:       "linux",
			corev1.LabelArchStable:     runtime.GOARCH,
			corev1.LabelTopologyRegion: "simulated",
			corev1.LabelTopologyZone:   zone,
		}},
		Spec: corev1.NodeSpec{Taints: taints},
		Status: corev1.NodeStatus{
			Conditions:  kubelet.HealthyConditions(time.Now()),
			Capacity:    size,
			Allocatable: size,
			NodeInfo: corev1.NodeSystemInfo{
				KubeletVersion: c.KubeletVersion, OperatingSystem: "linux", Architecture: runtime.GOARCH, OSImage: "simulated",
			},
		},
	}
	maps.Copy(node.Labels, group.Labels)
	if !c.NoAddress {
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.String()}}
	}
	return node
}

// Ready returns nil if all the named nodes are Ready, are rid of the taints of a node that is not, and have a lease.
// The lease proves that their pods will be served, and that their devices are published.
func (n *Nodes) Ready(ctx context.Context, names []string) error {
	if last := n.laggard.Load(); last != nil && slices.Contains(names, last.name) && !n.isReady(ctx, last.name) {
		return last.err
	}
	list, err := n.client.List(ctx, metav1.ListOptions{LabelSelector: Label})
	if err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	leases, err := n.leases.List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing the nodes' leases: %w", err)
	}
	leased := sets.New[string]()
	for _, lease := range leases.Items {
		leased.Insert(lease.Name)
	}
	waiting := sets.New(names...)
	for i := range list.Items {
		if takesPods(&list.Items[i]) && leased.Has(list.Items[i].Name) {
			waiting.Delete(list.Items[i].Name)
		}
	}
	count := waiting.Len()
	name, anyWaiting := waiting.PopAny()
	if !anyWaiting {
		n.laggard.Store(nil)
		return nil
	}
	err = fmt.Errorf("%d of %d simulated nodes are not ready, such as %s", count, len(names), name)
	n.laggard.Store(&laggard{name, err})
	return err
}

// laggard is a node that was not ready at the last list, and what that list showed.
// To list a thousand nodes at every poll would slow their start, so Ready lists again only once this node is ready.
type laggard struct {
	name string
	err  error
}

func (n *Nodes) isReady(ctx context.Context, name string) bool {
	node, err := n.client.Get(ctx, name, metav1.GetOptions{})
	if err != nil || !takesPods(node) {
		return false
	}
	_, err = n.leases.Get(ctx, name, metav1.GetOptions{})
	return err == nil
}

func takesPods(node *corev1.Node) bool {
	return kubelet.IsReady(node) && !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	})
}

func forEachNode(ctx context.Context, names []string, doing string, do func(ctx context.Context, name string) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, name := range names {
		group.Go(func() error {
			if err := do(ctx, name); err != nil {
				return fmt.Errorf("%s node %s: %w", doing, name, err)
			}
			return nil
		})
	}
	return group.Wait()
}
