package replicas

import (
	"context"
	"fmt"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/workloads"
)

// Count is how many pods a workload should have.
type Count interface {
	// Start returns once the count is known. It lives until the environment is closed.
	Start(ctx context.Context, env *framework.Env) error
	// Replicas returns the count as it now is, or an error if that cannot be confirmed.
	Replicas(ctx context.Context) (int, error)
}

// CountOf returns the count of a built-in workload, typed or unstructured, or of an autoscaling/v1 Scale.
func CountOf(workload runtime.Object) (Count, error) {
	switch w := workload.(type) {
	case *appsv1.Deployment:
		return Constant(workloads.Replicas(w.Spec.Replicas)), nil
	case *appsv1.ReplicaSet:
		return Constant(workloads.Replicas(w.Spec.Replicas)), nil
	case *appsv1.StatefulSet:
		return Constant(workloads.Replicas(w.Spec.Replicas)), nil
	case *corev1.ReplicationController:
		return Constant(workloads.Replicas(w.Spec.Replicas)), nil
	case *autoscalingv1.Scale:
		return Constant(w.Spec.Replicas), nil
	case *batchv1.Job:
		return Constant(workloads.JobPods(w)), nil
	case *appsv1.DaemonSet:
		return NewNodeCounter(&w.Spec.Template.Spec), nil
	case *unstructured.Unstructured:
		typed, err := scheme.Scheme.New(w.GroupVersionKind())
		if err != nil {
			return nil, fmt.Errorf("%s %s is not a built-in workload: pass its Scale instead", w.GetAPIVersion(), w.GetKind())
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(w.Object, typed); err != nil {
			return nil, fmt.Errorf("%s %s: %w", w.GetKind(), w.GetName(), err)
		}
		return CountOf(typed)
	default:
		return nil, fmt.Errorf("%T is not a workload", workload)
	}
}

// ReadOnce reads a count that has not been started, and leaves no watch behind.
func ReadOnce(ctx context.Context, config *rest.Config, count Count) (int, error) {
	env, err := framework.NewEnv(config, framework.EnvOptions{})
	if err != nil {
		return 0, err
	}
	defer env.Close()
	if err := count.Start(ctx, env); err != nil {
		return 0, err
	}
	return count.Replicas(ctx)
}

// Constant is a count that does not change.
type Constant int

// Start does nothing.
func (Constant) Start(context.Context, *framework.Env) error { return nil }

// Replicas returns the constant.
func (c Constant) Replicas(context.Context) (int, error) { return int(c), nil }

// NodeCounter counts the nodes on which a DaemonSet should have a pod, by the controller's
// rules: node name, selector, required affinity, and taints against explicit and implicit tolerations.
type NodeCounter struct {
	placement *workloads.Placement

	mu      sync.Mutex
	current *nodeCount
}

// nodeCount is a counter's state in one environment.
type nodeCount struct {
	*fold.Measurement[*workloads.Placement]
	env     *framework.Env
	desired int
}

func (c *nodeCount) Attach(sources *fold.Sources, placement *workloads.Placement) error {
	fold.Watch(sources, workloads.NodeView, framework.Query{}, func(e fold.Change[workloads.Node]) {
		if placement.Fit(e.Old) == workloads.Desired {
			c.desired--
		}
		if placement.Fit(e.New) == workloads.Desired {
			c.desired++
		}
	})
	return nil
}

func (*nodeCount) Write(*fold.Sheet, *workloads.Placement) {}

// NewNodeCounter returns a counter for a DaemonSet with that pod template.
func NewNodeCounter(template *corev1.PodSpec) *NodeCounter {
	return &NodeCounter{placement: workloads.NewPlacement(template)}
}

// Start returns once every node has been counted. A second Start in the same environment does nothing.
func (n *NodeCounter) Start(ctx context.Context, env *framework.Env) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.current != nil && n.current.env == env {
		return nil
	}
	c := &nodeCount{env: env}
	c.Measurement = fold.New("NodeCounter", n.placement, c)
	if err := c.Start(ctx, env); err != nil {
		return err
	}
	if n.current != nil {
		n.current.Close()
	}
	n.current = c
	return nil
}

// Replicas returns the count once the node watch has caught up.
func (n *NodeCounter) Replicas(ctx context.Context) (count int, err error) {
	n.mu.Lock()
	c := n.current
	n.mu.Unlock()
	if c == nil {
		return 0, fold.ErrNotStarted
	}
	if err := fold.Confirm(ctx, c, func() { count = c.desired }); err != nil {
		return 0, err
	}
	return count, nil
}
