package processes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/processes/internal/apiproxy"
	"github.com/plimsoll/plimsoll/internal/kube"
)

// This file has what package faults works with. Replicas are numbered from 0, and must exist.

// Traffic is a way to disturb a process's requests.
type Traffic = apiproxy.Traffic

// Disturbance is a fault in the traffic that has begun.
type Disturbance = apiproxy.Disturbance

// Forever is a delay that lasts until the fault is undone.
const Forever = apiproxy.Forever

// Disturb begins a fault in the traffic between the process and the API server.
func (p *Process) Disturb(traffic Traffic) *Disturbance { return p.proxy.Disturb(traffic) }

// Overtake changes the object of a request, as another writer would have before a real conflict. So the process gets a watch event too,
// on which it may rely. Only the object's managedFields change.
func (p *Process) Overtake(ctx context.Context, request Request) error {
	entry := metav1.ManagedFieldsEntry{
		Manager:    "plimsoll-" + strconv.FormatInt(time.Now().UnixNano(), 36), // a new one each time, or nothing would change
		Operation:  metav1.ManagedFieldsOperationUpdate,
		APIVersion: schema.GroupVersion{Group: request.Group, Version: request.Version}.String(),
		FieldsType: "FieldsV1",
		FieldsV1:   &metav1.FieldsV1{Raw: []byte(`{"f:metadata":{"f:annotations":{"f:plimsoll.dev/conflict":{}}}}`)},
	}
	resource := kube.Resource{APIVersion: entry.APIVersion, Plural: request.Base(), Namespaced: request.Namespace != ""}
	return p.patch(ctx, resource.Path(request.Namespace, request.Name), patchOperation{"add", "/metadata/managedFields/-", entry})
}

// FreeLeases clears the Leases that ended replicas still hold, as their expiry would, so that the next leader need not wait.
func (p *Process) FreeLeases(ctx context.Context) error {
	const holder = "/spec/holderIdentity"
	leases := kube.Resource{APIVersion: "coordination.k8s.io/v1", Plural: "leases", Namespaced: true}
	for lease, identity := range p.proxy.Abandoned() {
		namespace, name, _ := strings.Cut(lease, "/")
		err := p.patch(ctx, leases.Path(namespace, name), patchOperation{"test", holder, identity}, patchOperation{"replace", holder, ""})
		hasOtherHolder := apierrors.IsInvalid(err)
		if err != nil && !hasOtherHolder && !apierrors.IsNotFound(err) {
			return fmt.Errorf("freeing Lease %s: %w", lease, err)
		}
	}
	return nil
}

// patchOperation is a part of a JSON patch.
type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// patch changes an object with the run's own rights.
func (p *Process) patch(ctx context.Context, path string, operations ...patchOperation) error {
	body, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	client, err := kube.New(p.set.cluster.Config(), kube.Options{})
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = client.Once(ctx, kube.Request{Method: http.MethodPatch, Path: path, ContentType: string(types.JSONPatchType), Body: body})
	return err
}

// Kill sends a replica SIGKILL, and waits until it is gone. It stays down until undo, which waits until it is ready.
func (p *Process) Kill(replica int) (undo func(context.Context) error, err error) {
	r := p.replicas[replica]
	return r.hold(&r.kills, func(run *run) error {
		p.set.edit(func() { run.killed = true })
		run.child.Kill()
		<-run.ended
		return nil
	})
}

// Pause stops a replica where it is, with its connections open, until undo.
func (p *Process) Pause(replica int) (undo func(context.Context) error, err error) {
	r := p.replicas[replica]
	return r.hold(&r.pauses, func(run *run) error {
		err := run.child.Pause(true)
		r.update(run, func() { run.State = Paused })
		return err
	})
}

// hold counts a fault among those that keep the replica from running, and applies action to the current run.
// Call undo once, even after an error.
func (r *replica) hold(faults *int, action func(*run) error) (undo func(context.Context) error, err error) {
	r.acting.Lock()
	defer r.acting.Unlock()
	p := r.process
	p.set.edit(func() { *faults++ })
	undo = func(ctx context.Context) error {
		p.set.edit(func() { *faults-- })
		if err := errors.Join(r.resume(), r.start()); err != nil {
			return err
		}
		if faults == &r.pauses {
			return nil // it may well exit now, having lost its lease
		}
		return p.awaitReady(ctx, []*replica{r})
	}
	run := r.running()
	if run == nil {
		return undo, fmt.Errorf("replica %d of process %s is not running", r.index, p.spec.Name)
	}
	r.update(run, func() {
		if run.State != Paused {
			run.State = Stopping
		}
	})
	return undo, action(run)
}

// resume lets a paused run go on, once no fault holds it.
func (r *replica) resume() (err error) {
	r.acting.Lock()
	defer r.acting.Unlock()
	if run := r.running(); run != nil {
		r.update(run, func() {
			if run.State != Paused || r.pauses > 0 {
				return
			}
			err = run.child.Pause(false)
			run.State = Starting
			if run.probed {
				run.State = Ready
			}
		})
	}
	return err
}

// electionLimit is how long a Lease may take to come to a running replica. It covers the usual term of 15 s several times.
const electionLimit = time.Minute

// Holder returns the running replica that holds a Lease, named as NAMESPACE/NAME. It waits for an election that is under way.
func (p *Process) Holder(ctx context.Context, lease string) (replica int, err error) {
	name, err := ParseName(lease)
	if err != nil {
		return 0, fmt.Errorf("lease %w", err)
	}
	client, err := coordinationv1client.NewForConfig(p.set.cluster.Config())
	if err != nil {
		return 0, err
	}
	// notHeld is why the last look found no holder.
	var notHeld error
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, electionLimit, true, func(context.Context) (bool, error) {
		live, err := client.Leases(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			notHeld = err
			return false, nil
		}
		if err != nil {
			return false, err
		}
		identity := ptr.Deref(live.Spec.HolderIdentity, "")
		last, isRunning := p.proxy.Holder(lease)
		replica, notHeld = last.Replica, fmt.Errorf("its holder is %q", identity)
		return isRunning && identity != "" && last.Identity == identity, nil
	})
	if wait.Interrupted(err) && notHeld != nil {
		return 0, fmt.Errorf("no running replica of process %s holds Lease %s: %w", p.spec.Name, lease, notHeld)
	}
	return replica, err
}
