package kubelet

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll/plimsoll/internal/dra"
	"github.com/plimsoll/plimsoll/internal/kube"
)

// pods carries out what [decide] says of each pod on a simulated node.
type pods struct {
	client *kube.Client
	timing Timing
	queue  queue[types.NamespacedName]
	// devices is told of the pods that play a device driver.
	devices *devices

	mu        sync.Mutex
	records   map[types.NamespacedName]*podRecord
	hosts     map[string]*host
	addresses addresses
}

// podRecord is what is kept of every pod that is bound to a node.
type podRecord struct {
	key       types.NamespacedName
	uid       types.UID
	host      *host
	address   netip.Addr
	allocated amounts
	stage     stage
	since     time.Time // when the pod was first seen in that stage
	removed   bool      // the API server has taken the final deletion
	isDriver  bool      // it brings devices to its node
	// latest is kept only while there is work to do on the pod, so that pods at rest take little memory.
	latest *snapshot
}

// snapshot is one version of a pod. It is never changed.
type snapshot struct {
	pod     *corev1.Pod
	encoded []byte
}

// host is a node as its pods know it. The node may be real, stopped or gone.
type host struct {
	name string
	// machine is nil unless the node's pods are to be served.
	machine     *machine
	servedSince time.Time
	pods        sets.Set[*podRecord]
	allocated   amounts
}

// machine is what a simulated node offers its pods.
type machine struct {
	address  string
	podRange netip.Prefix
	capacity amounts
}

func newPods(client *kube.Client, timing Timing, devices *devices) *pods {
	return &pods{
		client:    client,
		timing:    timing,
		devices:   devices,
		queue:     newQueue[types.NamespacedName](),
		records:   map[types.NamespacedName]*podRecord{},
		hosts:     map[string]*host{},
		addresses: newAddresses(),
	}
}

func (p *pods) watch(ctx context.Context) {
	w := watcher[corev1.Pod, *corev1.Pod]{
		client: p.client, path: "/api/v1/pods", selector: "fieldSelector=spec.nodeName!%3D",
		put: p.put, remove: p.remove, known: p.known,
	}
	w.start(ctx)
}

// setMachine starts to serve the pods of a node, or with nil stops.
func (p *pods) setMachine(name string, m *machine) {
	p.mu.Lock()
	defer p.mu.Unlock()
	h := p.host(name)
	if h.machine == nil && m != nil {
		h.servedSince = time.Now()
		for record := range h.pods {
			p.queue.Add(record.key)
		}
	}
	h.machine = m
	p.dropIfUnused(h)
}

func (p *pods) host(name string) *host {
	if p.hosts[name] == nil {
		p.hosts[name] = &host{name: name, pods: sets.New[*podRecord]()}
	}
	return p.hosts[name]
}

func (p *pods) dropIfUnused(h *host) {
	if h.machine == nil && len(h.pods) == 0 {
		delete(p.hosts, h.name)
	}
}

func (p *pods) known() []types.NamespacedName {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.records))
}

func (p *pods) put(pod *corev1.Pod, encoded []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := keyOf(pod)
	record := p.records[key]
	if record == nil || record.uid != pod.UID {
		p.forget(key)
		record = &podRecord{key: key, uid: pod.UID, host: p.host(pod.Spec.NodeName)}
		record.host.pods.Insert(record)
		p.records[key] = record
	}
	p.observe(record, &snapshot{pod, encoded})
	p.queue.Add(key)
}

// observe brings a record up to date with a version of its pod.
func (p *pods) observe(record *podRecord, latest *snapshot) {
	record.latest = latest
	pod := latest.pod
	if stage := stageOf(pod); stage != record.stage {
		record.stage, record.since = stage, time.Now()
	}
	if address, err := netip.ParseAddr(pod.Status.PodIP); err == nil {
		p.addresses.move(&record.address, address)
	}
	record.allocate(allocatedTo(pod, &pod.Status))
	if record.stage == starting || record.stage == finished {
		p.setDevices(record, "")
	} else {
		p.setDevices(record, pod.Annotations[dra.Annotation])
	}
}

// setDevices passes on which devices a pod brings to its node.
func (p *pods) setDevices(record *podRecord, annotation string) {
	if record.isDriver || annotation != "" {
		p.devices.setDriverPod(record.host.name, record.uid, annotation)
	}
	record.isDriver = annotation != ""
}

func (r *podRecord) allocate(allocated amounts) {
	r.host.allocated = r.host.allocated.minus(r.allocated).plus(allocated)
	r.allocated = allocated
}

func (p *pods) remove(key types.NamespacedName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forget(key)
}

func (p *pods) forget(key types.NamespacedName) {
	record := p.records[key]
	if record == nil {
		return
	}
	delete(p.records, key)
	p.addresses.move(&record.address, netip.Addr{})
	record.allocate(amounts{})
	p.setDevices(record, "")
	record.host.pods.Delete(record)
	p.dropIfUnused(record.host)
}

// sync does what is due for one pod.
func (p *pods) sync(ctx context.Context, key types.NamespacedName) error {
	record, latest := p.served(key)
	if record == nil {
		return nil
	}
	if latest == nil {
		return ignoreOutdated(p.fetch(ctx, record))
	}
	awaitedClaim, err := p.awaitedClaim(ctx, latest.pod)
	if err != nil {
		return err
	}
	d, ok := p.decide(record, latest.pod, awaitedClaim)
	if !ok {
		return nil
	}
	err = p.carryOut(ctx, latest, d)
	if ignoreOutdated(err) != nil {
		return err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	record.removed = d.remove && err == nil
	if !d.wake.IsZero() {
		p.queue.AddAfter(key, time.Until(d.wake))
	} else if record.latest == latest {
		record.latest = nil
	}
	return nil
}

// ignoreOutdated drops the error of a request about a version that is no longer the latest. The watch brings what follows it.
func ignoreOutdated(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// served returns the record of a pod that is to be looked after, or nil, and the pod if it is at hand.
func (p *pods) served(key types.NamespacedName) (*podRecord, *snapshot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	record := p.records[key]
	if record == nil {
		return nil, nil
	}
	if record.host.machine == nil || record.removed {
		record.latest = nil
		return nil, nil
	}
	return record, record.latest
}

// fetch reads a pod that was at rest, as when its node returns, and queues it again.
func (p *pods) fetch(ctx context.Context, record *podRecord) error {
	reply, err := p.client.Once(ctx, kube.Request{Method: http.MethodGet, Path: podPath(record.key), Accept: kube.Protobuf})
	if err != nil {
		return err
	}
	encoded, err := unwrap(reply.Body)
	if err != nil {
		return err
	}
	pod := new(corev1.Pod)
	if err := pod.Unmarshal(encoded); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.records[record.key] == record && pod.UID == record.uid && record.latest == nil {
		p.observe(record, &snapshot{pod, encoded})
		p.queue.Add(record.key)
	}
	return nil
}

// decide also reserves what the decision gives the pod, so that no other worker gives away the same.
// It returns false if the pod or its node has gone meanwhile.
func (p *pods) decide(record *podRecord, pod *corev1.Pod, awaitedClaim string) (decision, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	h := record.host
	if p.records[record.key] != record || h.machine == nil || record.latest.pod != pod {
		return decision{}, false
	}
	s := situation{
		Timing:   p.timing,
		now:      time.Now(),
		since:    record.since,
		hostIP:   h.machine.address,
		capacity: h.machine.capacity,
		taken:    h.allocated.minus(record.allocated),

		awaitedClaim: awaitedClaim,
	}
	if record.stage != running && s.since.Before(h.servedSince) {
		s.since = h.servedSince // a stopped node neither starts nor stops containers
	}
	if record.stage == starting && !pod.Spec.HostNetwork && !isManual(pod) {
		if !record.address.IsValid() {
			p.addresses.move(&record.address, p.addresses.next(h.machine.podRange))
		}
		s.podIP = record.address.String()
	}
	d := decide(pod, s)
	record.allocate(allocatedTo(pod, d.status))
	return d, true
}

func podPath(key types.NamespacedName) string {
	return "/api/v1/namespaces/" + key.Namespace + "/pods/" + key.Name
}

// carryOut names the pod's UID in each request, so that a later pod of the same name is left alone.
func (p *pods) carryOut(ctx context.Context, latest *snapshot, d decision) error {
	if err := p.writeStatus(ctx, latest, d.status); err != nil || !d.remove {
		return err
	}
	options := metav1.NewDeleteOptions(0)
	options.Preconditions = &metav1.Preconditions{UID: &latest.pod.UID}
	body, err := json.Marshal(options)
	if err != nil {
		return err
	}
	_, err = p.client.Once(ctx, kube.Request{Method: http.MethodDelete, Path: podPath(keyOf(latest.pod)), ContentType: kube.JSON, Body: body})
	return err
}

// writeStatus sends nothing if the pod has that status already. An update costs the API server much less than a patch.
func (p *pods) writeStatus(ctx context.Context, latest *snapshot, status *corev1.PodStatus) error {
	before, err := latest.pod.Status.Marshal()
	if err != nil {
		return err
	}
	after, err := status.Marshal()
	if err != nil || bytes.Equal(before, after) {
		return err
	}
	body, err := statusUpdate(latest.encoded, before, after)
	if err != nil {
		return err
	}
	path := podPath(keyOf(latest.pod)) + "/status"
	_, err = p.client.Once(ctx, kube.Request{Method: http.MethodPut, Path: path, ContentType: kube.Protobuf, Body: body})
	return err
}
