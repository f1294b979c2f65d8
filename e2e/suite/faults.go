package suite

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"

	"github.com/plimsoll/plimsoll/framework/faults"
)

// Fault is a fault that has been injected.
type Fault struct {
	t     T
	fault *faults.Fault
	undo  func(context.Context) error
}

// Inject makes a fault happen, as a scenario's fault step does. With a Duration it is undone after that
// long, and Inject waits for that unless Background is set. Any other lasts until Undo, or until t ends.
// One that waits for a request never holds Inject up, and fails the test if the request has not come by then.
func (c *Cluster) Inject(ctx context.Context, t T, spec faults.Spec) *Fault {
	t.Helper()
	cluster := c.Provider()
	if c.borrowed && spec.Process == "" && spec.Type != faults.DeletePods && spec.Type != faults.DeleteLeaseHolder {
		fatalf(t, "%s would disturb the specs that run beside this one: mark it Serial", spec.Type)
		return nil
	}
	planned, err := faults.Plan(ctx, cluster, spec, "suite-"+strings.ToLower(rand.Text()[:8]), faults.WithProcesses(c.processes()))
	if err != nil {
		fatalf(t, "plan the fault: %v", err)
		return nil
	}

	var (
		mu     sync.Mutex
		undone bool
	)
	f := &Fault{t: t, fault: planned, undo: func(ctx context.Context) error {
		mu.Lock()
		defer mu.Unlock()
		if undone {
			return nil
		}
		err := planned.Undo(ctx, cluster)
		undone = err == nil
		return errors.Join(err, planned.Missed())
	}}
	cleanUp(ctx, t, "undo the fault", f.undo)
	t.Logf("fault: %s", planned)
	if err := planned.Apply(ctx, cluster); err != nil {
		fatalf(t, "inject the fault: %v", err)
		return nil
	}

	if !spec.Blocks() {
		holding, stop := context.WithCancel(context.WithoutCancel(ctx))
		t.Cleanup(stop)
		go func() {
			if planned.Hold(holding) == nil {
				_ = f.undo(context.WithoutCancel(ctx)) // if this fails, the clean-up tries again and reports it
			}
		}()
	} else if err := planned.Hold(ctx); err != nil {
		fatalf(t, "%s was cut short: %v", planned, err)
	} else {
		f.Undo(ctx)
	}
	return f
}

// Targets names the nodes, pods, component or replicas that the fault took.
func (f *Fault) Targets() []string {
	names := make([]string, len(f.fault.Targets))
	for i, target := range f.fault.Targets {
		names[i] = target.Name
	}
	return names
}

// Request names the first request of its process that the fault has hit, such as "create services shop/web". It is empty until then.
func (f *Fault) Request() string {
	request, _, isHit := f.fault.Request()
	if !isHit {
		return ""
	}
	return request.String()
}

// Undo ends the fault now. It may be repeated.
func (f *Fault) Undo(ctx context.Context) {
	f.t.Helper()
	if err := f.undo(ctx); err != nil {
		fatalf(f.t, "undo the fault: %v", err)
	}
}
