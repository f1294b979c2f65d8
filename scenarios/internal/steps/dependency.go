package steps

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/dra"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

const (
	// testDriverMethod is the only dependency that ClusterLoader2 has.
	testDriverMethod = "DRATestDriver"
	// exampleDriver is the project that this dependency installs, and exampleDriverName is what its slices call it.
	exampleDriver     = "dra-example-driver"
	exampleDriverName = "gpu.example.com"

	defaultDriverTimeout = 10 * time.Minute
)

var (
	daemonSets    = &objects.Resource{APIVersion: "apps/v1", Kind: "DaemonSet", Plural: "daemonsets", Namespaced: true}
	deviceClasses = (*objects.Resource)(&dra.Classes)
	deviceSlices  = (*objects.Resource)(&dra.Slices)
)

// Dependency is an entry of `dependencies`.
type Dependency struct {
	At      Position         `json:"-"`
	Name    string           `json:"name"    doc:"What progress and the report call it."`
	Method  string           `json:"method"  doc:"DRATestDriver."`
	Timeout time.Duration    `json:"timeout" doc:"A further limit on the time that the driver may take. The shorter of this and params.timeout counts."`
	Params  TestDriverParams `json:"params"  doc:"The driver's settings."`
}

// TestDriverParams are those of DRATestDriver, in ClusterLoader2's spelling.
type TestDriverParams struct {
	Namespace            string        `json:"Namespace"            default:"dra-example-driver" doc:"The namespace of the driver's pods."`
	DaemonsetName        string        `json:"DaemonsetName"        default:"dra-example-driver-kubeletplugin" doc:"The name of their DaemonSet."`
	ExtendedResourceName string        `json:"ExtendedResourceName" doc:"A resource, such as example.com/gpu, by which a container's limits can ask for a device."`
	Manifests            string        `json:"Manifests"            doc:"dra-example-driver, which is the only driver."`
	WorkerNodeCount      string        `json:"WorkerNodeCount"      doc:"No effect. In ClusterLoader2 it sizes a quota that does not apply to the driver's pods."`
	Timeout              time.Duration `json:"timeout"              default:"10m" doc:"How long the driver may take to publish its devices."`
}

// testDriver is a checked [Dependency].
type testDriver struct {
	namespace, daemonSet, extendedResource string
	timeout                                time.Duration
	manifests                              []*source.Object
}

// Check is [Kind.Check] for a dependency, which runs as a step.
func (d *Dependency) Check(r *source.Reader) (string, Action) {
	if d.Method != testDriverMethod {
		r.Failf(d.At, "unknown dependency method %q: the only one is %s", d.Method, testDriverMethod)
		return "", nil
	}
	params := d.Params
	if params.Manifests != "" && params.Manifests != exampleDriver {
		r.Failf(d.At, "%s has no Manifests %q: the only ones are %s", d.Method, params.Manifests, exampleDriver)
	}
	if min(d.Timeout, params.Timeout) < 0 {
		r.Failf(d.At, "the timeout of %s cannot be negative", d.Method)
	}
	driver := &testDriver{
		namespace:        cmp.Or(params.Namespace, exampleDriver),
		daemonSet:        cmp.Or(params.DaemonsetName, exampleDriver+"-kubeletplugin"),
		extendedResource: params.ExtendedResourceName,
		timeout:          cmp.Or(params.Timeout, defaultDriverTimeout),
	}
	if d.Timeout > 0 {
		driver.timeout = min(driver.timeout, d.Timeout)
	}
	r.CheckName(d.At, "Namespace", driver.namespace, validation.IsDNS1123Label)
	r.CheckName(d.At, "DaemonsetName", driver.daemonSet, validation.IsDNS1123Subdomain)
	if driver.extendedResource != "" {
		r.CheckName(d.At, "ExtendedResourceName", driver.extendedResource, validation.IsQualifiedName)
	}
	r.Fail(d.At, driver.makeManifests(r, d.At))
	return cmp.Or(d.Name, "install "+d.Method), driver
}

// makeManifests gives the driver those of its objects that a test can notice. The kubelet of a simulated node
// publishes the devices for as long as the DaemonSet's pod runs there, so the driver goes with the run's other objects.
func (d *testDriver) makeManifests(r *source.Reader, at Position) error {
	devices, err := json.Marshal([]clusters.Devices{{
		Driver: exampleDriverName, Count: 8,
		Attributes: map[string]any{"model": "LATEST-GPU-MODEL", "driverVersion": "1.0.0"},
		Capacity:   map[string]string{"memory": "80Gi"},
	}})
	if err != nil {
		return err
	}
	labels := dra.Object{
		"app.kubernetes.io/name": exampleDriver, "app.kubernetes.io/instance": exampleDriver, "app.kubernetes.io/component": "kubeletplugin",
	}
	pod := dra.Object{
		"metadata": dra.Object{"labels": labels, "annotations": dra.Object{dra.Annotation: string(devices)}},
		"spec": dra.Object{
			"nodeSelector": dra.Object{"plimsoll.dev/simulated": "true"},
			"tolerations":  []dra.Object{{"key": "google.com/tpu", "operator": "Exists", "effect": "NoSchedule"}},
			"containers":   []dra.Object{{"name": "plugin", "image": exampleDriver}},
		},
	}
	manifests := userfile.Encode([]dra.Object{
		{"apiVersion": "v1", "kind": "Namespace", "metadata": dra.Object{"name": d.namespace}},
		dra.Class(exampleDriverName, d.extendedResource),
		{
			"apiVersion": daemonSets.APIVersion, "kind": daemonSets.Kind,
			"metadata": dra.Object{"name": d.daemonSet, "namespace": d.namespace, "labels": labels},
			"spec":     dra.Object{"selector": dra.Object{"matchLabels": labels}, "template": pod},
		},
	})
	manifests.Walk(func(n *userfile.Node) { n.At = at })
	d.manifests, err = r.ManifestsIn(manifests.Children)
	return err
}

// Do implements [Action].
func (d *testDriver) Do(ctx context.Context, r *Run) error {
	limited, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	published, err := readSlices(ctx, r)
	if err != nil {
		return err
	}
	isUsersOwn := func(slice metav1.ObjectMeta) bool { return slice.Labels[dra.SliceLabel] == "" }
	info := r.Cluster.Info()
	onlySimulated := info.Nodes > 0 && info.Nodes == info.SimulatedNodes
	if onlySimulated && !slices.ContainsFunc(published[exampleDriverName], isUsersOwn) {
		err = d.play(limited, r)
	} else {
		err = d.awaitInstalled(limited, r)
	}
	if err != nil && limited.Err() != nil {
		return fmt.Errorf("%s is not ready after %s: %w", testDriverMethod, d.timeout, err)
	}
	return err
}

// play has the simulated nodes stand in for the driver.
func (d *testDriver) play(ctx context.Context, r *Run) error {
	err := (&Applying{Objects: d.manifests}).Do(ctx, r)
	if isRefusal(err) {
		return cannotRun(fmt.Errorf("%s would change an object that is not the run's: the DeviceClass %s, or the DaemonSet %s/%s",
			testDriverMethod, exampleDriverName, d.namespace, d.daemonSet))
	}
	if err != nil {
		return err
	}
	if err := d.checkClass(ctx, r); err != nil {
		return err
	}
	var state driverState
	err = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := d.readState(ctx, r, &state)
		return state.rolledOut && state.slices >= state.pods, err
	})
	switch {
	case err != nil && state.rolledOut:
		return fmt.Errorf("%d of %d nodes have published devices, which those of a cluster kept by an earlier release cannot: %w",
			state.slices, state.pods, err)
	case err != nil:
		return fmt.Errorf("%d of its %d pods are ready: %w", state.readyPods, state.pods, err)
	case state.pods == 0:
		return cannotRun(errors.New("no node takes the driver's pods: each is tainted, or is not one of Plimsoll's simulated nodes"))
	}
	r.Logf("simulated nodes that play %s: %d", exampleDriver, state.pods)
	return nil
}

// driverState is how far the driver has come.
type driverState struct {
	pods, readyPods, slices int
	rolledOut               bool
}

// readState counts the slices only once the DaemonSet is rolled out. After an error, the earlier figures stand.
func (d *testDriver) readState(ctx context.Context, r *Run, state *driverState) error {
	var set appsv1.DaemonSet
	if err := r.Client.Read(ctx, daemonSets, d.namespace, d.daemonSet, &set); err != nil {
		return err
	}
	state.pods, state.readyPods = int(set.Status.DesiredNumberScheduled), int(set.Status.NumberReady)
	state.rolledOut = set.Status.ObservedGeneration >= set.Generation && state.readyPods == state.pods
	if !state.rolledOut {
		return nil
	}
	published, err := r.Client.List(ctx, deviceSlices, "", objects.Selector{Labels: dra.SliceLabel + "=" + exampleDriverName})
	if err == nil {
		state.slices = len(published)
	}
	return err
}

// awaitInstalled waits for the devices of a driver that the user has installed.
func (d *testDriver) awaitInstalled(ctx context.Context, r *Run) error {
	if err := d.checkClass(ctx, r); err != nil {
		return err
	}
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		published, err := readSlices(ctx, r)
		return len(published[exampleDriverName]) > 0, err
	})
	if err != nil {
		return fmt.Errorf("no ResourceSlice has the driver %s: %w", exampleDriverName, err)
	}
	r.Logf("cluster %s has a driver %s of its own, so nothing is installed", r.Name, exampleDriverName)
	return nil
}

// checkClass refuses a cluster on which the test's pods could never ask for a device.
func (d *testDriver) checkClass(ctx context.Context, r *Run) error {
	var class struct {
		Spec struct{ ExtendedResourceName string }
	}
	err := r.Client.Read(ctx, deviceClasses, "", exampleDriverName, &class)
	switch {
	case apierrors.IsNotFound(err):
		return cannotRun(fmt.Errorf("cluster %s has no DeviceClass %s, and %s is played only where all nodes are simulated: "+
			"install %s first, or under setup", r.Name, exampleDriverName, testDriverMethod, exampleDriver))
	case err != nil:
		return err
	case d.extendedResource != "" && class.Spec.ExtendedResourceName != d.extendedResource:
		return cannotRun(fmt.Errorf("DeviceClass %s lacks the extendedResourceName %s, which needs the feature gate DRAExtendedResource: "+
			"it is on from Kubernetes 1.36, as with --kubernetes-version 1.37", exampleDriverName, d.extendedResource))
	}
	return nil
}
