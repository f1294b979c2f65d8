package kubelet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/internal/nodeinfo"
	"github.com/plimsoll/plimsoll/internal/dra"
	"github.com/plimsoll/plimsoll/internal/kube"
)

// nodes keeps the simulated nodes Ready, their leases valid and their devices published, and lets go of those that are asked to stop.
type nodes struct {
	client        *kube.Client
	api           corev1client.NodeInterface
	leases        coordinationv1client.LeaseInterface
	leaseDuration time.Duration
	pods          *pods
	devices       *devices
	queue         queue[types.NamespacedName]

	mu      sync.Mutex
	records map[types.NamespacedName]nodeRecord
}

// nodeRecord is what is kept of a node that is not stopped.
type nodeRecord struct {
	uid             types.UID
	version         string
	ready, stopping bool
	// devices is the annotation that lists them.
	devices   string
	heartbeat *heartbeat
}

// heartbeat belongs to the worker that has the node's key.
type heartbeat struct {
	lease *coordinationv1.Lease // as last written, or nil
	due   time.Time
}

// newNodes also makes what serves the nodes' pods, through podClient.
func newNodes(client, podClient *kube.Client, config Config) (*nodes, error) {
	core, err := kube.Typed(client, corev1client.NewForConfigAndClient)
	if err != nil {
		return nil, err
	}
	coordination, err := kube.Typed(client, coordinationv1client.NewForConfigAndClient)
	if err != nil {
		return nil, err
	}
	queue := newQueue[types.NamespacedName]()
	devices := newDevices(client, func(node string) { queue.Add(types.NamespacedName{Name: node}) })
	return &nodes{
		client:        client,
		api:           core.Nodes(),
		leases:        coordination.Leases(corev1.NamespaceNodeLease),
		leaseDuration: config.LeaseDuration,
		pods:          newPods(podClient, config.Timing, devices),
		devices:       devices,
		queue:         queue,
		records:       map[types.NamespacedName]nodeRecord{},
	}, nil
}

func (n *nodes) watch(ctx context.Context) {
	selector := url.Values{"labelSelector": {nodeinfo.SimulatedLabel + "=true,!" + nodeinfo.StoppedLabel}}
	w := watcher[corev1.Node, *corev1.Node]{
		client: n.client, path: "/api/v1/nodes", selector: selector.Encode(),
		put: n.put, remove: n.remove, known: n.known,
	}
	w.start(ctx)
}

func (n *nodes) known() []types.NamespacedName {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(n.records))
}

func (n *nodes) put(node *corev1.Node, _ []byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	key := keyOf(node)
	record := n.records[key]
	if record.uid != node.UID {
		record = nodeRecord{uid: node.UID, heartbeat: &heartbeat{}}
	}
	record.version, record.ready = node.ResourceVersion, IsReady(node)
	_, record.stopping = node.Annotations[nodeinfo.StopRequest]
	record.devices = node.Annotations[dra.Annotation]
	n.records[key] = record
	if record.stopping {
		n.pods.setMachine(node.Name, nil)
	} else {
		n.pods.setMachine(node.Name, machineOf(node))
	}
	n.queue.Add(key)
}

func machineOf(node *corev1.Node) *machine {
	m := &machine{capacity: amountsOf(node.Status.Allocatable)}
	m.podRange, _ = netip.ParsePrefix(node.Spec.PodCIDR) // the zero range holds no address
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP && m.address == "" {
			m.address = address.Address
		}
	}
	return m
}

func (n *nodes) remove(key types.NamespacedName) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.records, key)
	n.pods.setMachine(key.Name, nil)
}

// sync does what is due for one node.
func (n *nodes) sync(ctx context.Context, key types.NamespacedName) error {
	n.mu.Lock()
	record, ok := n.records[key]
	n.mu.Unlock()
	if !ok {
		return nil
	}
	if record.stopping {
		return ignoreOutdated(n.confirmStop(ctx, key.Name, record))
	}
	// The devices come first, so that a new node's lease shows them to be published. Trouble with them does not cost it the lease.
	devicesErr := n.devices.sync(ctx, key.Name, record.uid, record.devices)
	return errors.Join(devicesErr, n.keepReady(ctx, key, record))
}

func (n *nodes) keepReady(ctx context.Context, key types.NamespacedName, record nodeRecord) error {
	beat := record.heartbeat
	if !time.Now().Before(beat.due) {
		if err := n.renewLease(ctx, key.Name, record); err != nil {
			return err
		}
		const renewalsPerLease, jitter = 4, 0.04 // as a kubelet has them
		beat.due = time.Now().Add(wait.Jitter(n.leaseDuration/renewalsPerLease, jitter))
	}
	n.queue.AddAfter(key, time.Until(beat.due))
	if record.ready {
		return nil
	}
	return ignoreOutdated(n.reportReady(ctx, key.Name, record))
}

// confirmStop answers a request to stop. The version keeps it from answering one that has been withdrawn.
func (n *nodes) confirmStop(ctx context.Context, name string, record nodeRecord) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:null},"labels":{%q:"true"}}}`,
		record.version, nodeinfo.StopRequest, nodeinfo.StoppedLabel)
	_, err := n.api.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func (n *nodes) reportReady(ctx context.Context, name string, record nodeRecord) error {
	conditions, err := json.Marshal(HealthyConditions(time.Now()))
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"conditions":%s}}`, record.version, conditions)
	_, err = n.api.PatchStatus(ctx, name, patch)
	return err
}

func (n *nodes) renewLease(ctx context.Context, name string, record nodeRecord) error {
	lease := record.heartbeat.lease
	if lease == nil {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	lease, err := n.writeLease(ctx, lease, record.uid)
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		lease, err = n.leases.Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			lease, err = n.writeLease(ctx, lease, record.uid)
		}
	}
	if apierrors.IsNotFound(err) {
		record.heartbeat.lease = nil
	}
	if err != nil {
		return fmt.Errorf("renewing the lease: %w", err)
	}
	lease.ManagedFields = nil
	record.heartbeat.lease = lease
	return nil
}

// writeLease renews a node's lease, or creates it if it has no version yet.
func (n *nodes) writeLease(ctx context.Context, lease *coordinationv1.Lease, node types.UID) (*coordinationv1.Lease, error) {
	lease.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: lease.Name, UID: node}}
	lease.Spec.HolderIdentity = ptr.To(lease.Name)
	lease.Spec.LeaseDurationSeconds = ptr.To(int32(n.leaseDuration.Seconds()))
	lease.Spec.RenewTime = ptr.To(metav1.NowMicro())
	if lease.ResourceVersion == "" {
		return n.leases.Create(ctx, lease, metav1.CreateOptions{})
	}
	return n.leases.Update(ctx, lease, metav1.UpdateOptions{})
}

// IsReady reports whether a node's Ready condition is true.
func IsReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// HealthyConditions returns the conditions of a node that has just turned Ready.
func HealthyConditions(now time.Time) []corev1.NodeCondition {
	conditions := []corev1.NodeCondition{
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory"},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure"},
		{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID"},
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady"},
	}
	for i := range conditions {
		c := &conditions[i]
		c.Message, c.LastHeartbeatTime, c.LastTransitionTime = "the node is simulated", metav1.NewTime(now), metav1.NewTime(now)
	}
	return conditions
}
