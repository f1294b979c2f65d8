package kubelet

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/dra"
	"github.com/plimsoll/plimsoll/internal/kube"
)

// devices plays the nodes' device drivers. It keeps a ResourceSlice for each driver on each node.
// The node owns the slice, so the garbage collector removes it with the node.
type devices struct {
	client *kube.Client
	// changed is told of a node whose slices may need work.
	changed func(node string)
	// watching starts at the first slice, as most clusters have no devices, and some have no API for them.
	watching sync.Once

	mu    sync.Mutex
	nodes map[string]*nodeDevices
	// nodeOf has the node of each slice that the watch has shown.
	nodeOf map[types.NamespacedName]string
}

// nodeDevices is what is kept of a node that has devices, or is to have some.
type nodeDevices struct {
	// byPod holds the annotation of each running pod that plays a driver.
	byPod map[types.UID]string
	// published holds the slices by name.
	published map[string]publishedSlice
}

// publishedSlice tells whether a slice is up to date.
type publishedSlice struct {
	owner types.UID
	// source is the annotation that the slice was made from.
	source string
}

// wantedSlice is the devices that a slice should have.
type wantedSlice struct {
	clusters.Devices
	source string
}

func newDevices(client *kube.Client, changed func(node string)) *devices {
	return &devices{client: client, changed: changed, nodes: map[string]*nodeDevices{}, nodeOf: map[types.NamespacedName]string{}}
}

// edit changes what is kept of a node. The caller holds the lock.
func (d *devices) edit(node string, change func(*nodeDevices)) {
	if d.nodes[node] == nil {
		d.nodes[node] = &nodeDevices{byPod: map[types.UID]string{}, published: map[string]publishedSlice{}}
	}
	kept := d.nodes[node]
	change(kept)
	if len(kept.byPod)+len(kept.published) == 0 {
		delete(d.nodes, node)
	}
	d.changed(node)
}

// setDriverPod notes the devices that a pod brings to its node. An empty annotation takes them away.
func (d *devices) setDriverPod(node string, pod types.UID, annotation string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.edit(node, func(kept *nodeDevices) {
		if annotation == "" {
			delete(kept.byPod, pod)
		} else {
			kept.byPod[pod] = annotation
		}
	})
}

// watch reads only the metadata of the slices, which is the same field in every kind's protobuf.
func (d *devices) watch(ctx context.Context) {
	w := watcher[metav1.PartialObjectMetadata, *metav1.PartialObjectMetadata]{
		client: d.client, path: dra.Slices.Path("", ""), selector: "labelSelector=" + dra.SliceLabel,
		put: d.put, remove: d.remove, known: d.known,
	}
	w.start(ctx)
}

func (d *devices) known() []types.NamespacedName {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.nodeOf))
}

func (d *devices) put(slice *metav1.PartialObjectMetadata, _ []byte) {
	owner := metav1.GetControllerOfNoCopy(slice)
	if owner == nil {
		d.remove(keyOf(slice))
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.nodeOf[keyOf(slice)] = owner.Name
	d.edit(owner.Name, func(kept *nodeDevices) {
		kept.published[slice.Name] = publishedSlice{owner: owner.UID, source: slice.Annotations[dra.Annotation]}
	})
}

func (d *devices) remove(key types.NamespacedName) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.edit(d.nodeOf[key], func(kept *nodeDevices) { delete(kept.published, key.Name) })
	delete(d.nodeOf, key)
}

// sync makes the slices of a node match its annotation, and those of its pods.
func (d *devices) sync(ctx context.Context, node string, uid types.UID, annotation string) error {
	fromPods, published := d.stateOf(node)
	wanted, err := wantedSlices(node, append(fromPods, annotation))
	problems := []error{err}
	for name, slice := range wanted {
		d.watching.Do(func() { go d.watch(ctx) })
		if published[name] != (publishedSlice{owner: uid, source: slice.source}) {
			problems = append(problems, d.publish(ctx, name, slice.manifest(name, node, uid)))
		}
	}
	for name := range published {
		if _, isWanted := wanted[name]; !isWanted {
			_, err := d.client.Once(ctx, kube.Request{Method: http.MethodDelete, Path: dra.Slices.Path("", name)})
			problems = append(problems, ignoreOutdated(err))
		}
	}
	return errors.Join(problems...)
}

// stateOf returns the annotations of a node's driver pods, in order, and a copy of what the node has published.
func (d *devices) stateOf(node string) ([]string, map[string]publishedSlice) {
	d.mu.Lock()
	defer d.mu.Unlock()
	kept := d.nodes[node]
	if kept == nil {
		return nil, nil
	}
	return slices.Sorted(maps.Values(kept.byPod)), maps.Clone(kept.published)
}

// wantedSlices returns the slices by name. Of two annotations that name one driver, the later counts.
// An annotation that cannot be read gives an error, beside the slices of the others.
func wantedSlices(node string, annotations []string) (map[string]wantedSlice, error) {
	wanted := map[string]wantedSlice{}
	var problems []error
	for _, annotation := range annotations {
		if annotation == "" {
			continue
		}
		var listed []clusters.Devices
		if err := json.Unmarshal([]byte(annotation), &listed); err != nil {
			problems = append(problems, fmt.Errorf("the annotation %s: %w", dra.Annotation, err))
			continue
		}
		for _, devices := range listed {
			if err := devices.Validate(); err != nil {
				problems = append(problems, fmt.Errorf("the annotation %s: %w", dra.Annotation, err))
				continue
			}
			wanted[node+"."+devices.Driver] = wantedSlice{devices, annotation}
		}
	}
	return wanted, errors.Join(problems...)
}

// publish creates a slice, or takes over the one that an earlier node of the same name has left.
func (d *devices) publish(ctx context.Context, name string, manifest dra.Object) error {
	body, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	_, err = d.client.Once(ctx, kube.Request{
		Method: http.MethodPatch, Path: dra.Slices.Path("", name), Query: "force=true&fieldManager=" + programName,
		ContentType: string(types.ApplyPatchType), Body: body,
	})
	if err != nil {
		return fmt.Errorf("publishing ResourceSlice %s: %w", name, err)
	}
	return nil
}

// manifest has the node's devices in a pool of their own, as drivers of local devices have them.
func (s wantedSlice) manifest(name, node string, uid types.UID) dra.Object {
	devices := make([]dra.Object, s.Count)
	for i := range devices {
		devices[i] = s.device(node, i)
	}
	return dra.Object{
		"apiVersion": dra.APIVersion,
		"kind":       dra.Slices.Kind,
		"metadata": dra.Object{
			"name":            name,
			"labels":          dra.Object{dra.SliceLabel: s.Driver},
			"annotations":     dra.Object{dra.Annotation: s.source},
			"ownerReferences": []dra.Object{{"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid, "controller": true}},
		},
		"spec": dra.Object{
			"driver":   s.Driver,
			"nodeName": node,
			"pool":     dra.Object{"name": node, "generation": 1, "resourceSliceCount": 1},
			"devices":  devices,
		},
	}
}

// device is named after the first part of its driver's name: gpu.example.com has gpu-0, gpu-1 and so on.
func (s wantedSlice) device(node string, index int) dra.Object {
	prefix, _, _ := strings.Cut(s.Driver, ".")
	name := fmt.Sprintf("%.59s-%d", prefix, index) // at most 63 characters
	id := sha256.Sum256([]byte(node + "/" + s.Driver + "/" + name))
	attributes := dra.Object{
		"index": dra.Object{"int": index},
		"uuid":  dra.Object{"string": fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16])},
	}
	for key, value := range s.Attributes {
		attributes[key], _ = dra.Attribute(value) // validated
	}
	capacity := dra.Object{}
	for key, amount := range s.Capacity {
		capacity[key] = dra.Object{"value": amount}
	}
	return dra.Object{"name": name, "attributes": attributes, "capacity": capacity}
}
