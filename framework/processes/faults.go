package processes

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/processes/internal/apiproxy"
)

// This file has what package faults works with. Replicas are numbered from 0, and must exist.

// Traffic is a way to disturb a process's requests.
type Traffic = apiproxy.Traffic

// Disturb begins a fault in the traffic between the process and the API server.
func (p *Process) Disturb(traffic Traffic) (undo func()) { return p.proxy.Disturb(traffic) }

// AfterWrites calls action once the server has accepted count more writes of the replicas, before the last reply is passed on.
// Leases, Events, access reviews and dry runs do not count. After disarm, action does not run.
func (p *Process) AfterWrites(count int, replicas []int, action func(replica int)) (disarm func(), err error) {
	return p.proxy.AfterWrites(count, replicas, action)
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
