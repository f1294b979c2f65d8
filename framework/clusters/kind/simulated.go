package kind

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/process"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/simnodes"
)

// ownDaemonSets are the DaemonSets that kind installs. They tolerate every taint.
func ownDaemonSets() []string { return []string{"kindnet", "kube-proxy"} }

func canSimulate() error {
	if err := process.Supported(); err != nil {
		return unavailable("simulated nodes: %w", err)
	}
	return nil
}

func (c *cluster) simulation() simnodes.Config {
	return simnodes.Config{
		Spec:           c.Spec,
		KubeletVersion: c.Version,
		Taints:         []corev1.Taint{{Key: simnodes.Label, Value: "true", Effect: corev1.TaintEffectNoSchedule}},
		NoAddress:      true, // kindnet panics when it cannot route to a node
	}
}

// AddNodes adds tainted simulated nodes. The first call starts their kubelets on this machine.
func (c *cluster) AddNodes(ctx context.Context, names []string, labels map[string]string) error {
	return c.addNodes(ctx, names, c.simulation().Added(labels))
}

func (c *cluster) addNodes(ctx context.Context, names []string, like clusters.NodeGroup) error {
	if c.dir == "" {
		return fmt.Errorf("simulated nodes would change the DaemonSets of kind cluster %s, which is not Plimsoll's", c.KindName)
	}
	program, err := c.startKubelets(ctx)
	if err != nil {
		return err
	}
	nodes, err := c.simulation().Nodes(c.config)
	if err != nil {
		return err
	}
	limit := readyLimit + time.Duration(len(names))*200*time.Millisecond
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("gave up after %s", limit))
	defer cancel()
	if err := nodes.Register(ctx, names, like); err != nil {
		return err
	}
	return c.kubelets.Await(ctx, func(ctx context.Context) error { return nodes.Ready(ctx, names) }, program)
}

// startKubelets returns the name of the program in c.kubelets that plays them. A kept cluster may have one running already.
func (c *cluster) startKubelets(ctx context.Context) (name string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := canSimulate(); err != nil {
		return "", err
	}
	if err := c.keepDaemonSetsOff(ctx); err != nil {
		return "", err
	}
	if c.kubelets == nil && c.Disposable() {
		c.kubelets, err = process.Scratch(filepath.Join(c.dir, "running"))
		if err != nil {
			return "", err
		}
	} else if c.kubelets == nil {
		c.kubelets = process.Detached(c.dir)
	}
	recorded := c.kubelets.Programs()
	if i := slices.IndexFunc(recorded, c.kubelets.Running); i >= 0 {
		return recorded[i], nil
	}
	if err := os.WriteFile(filepath.Join(c.kubelets.Dir(), kubeconfigFile), c.kubeconfig, 0o600); err != nil {
		return "", err
	}
	program, err := c.simulation().Program(c.kubelets.Dir(), kubeconfigFile)
	if err != nil {
		return "", err
	}
	return program.Name, c.kubelets.Start(program)
}

// keepDaemonSetsOff gives kind's DaemonSets an affinity for real nodes. Their pods restart all at once,
// which is harmless as routes and rules stay. It does not wait for them, since a node may be stopped.
func (c *cluster) keepDaemonSetsOff(ctx context.Context) error {
	patch := fmt.Appendf(nil, `{"spec":{"updateStrategy":{"rollingUpdate":{"maxUnavailable":"100%%"}},`+
		`"template":{"spec":{"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":`+
		`{"nodeSelectorTerms":[{"matchExpressions":[{"key":%q,"operator":"DoesNotExist"}]}]}}}}}}}`, simnodes.Label)
	for _, name := range ownDaemonSets() {
		_, err := c.apps.DaemonSets(metav1.NamespaceSystem).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("keeping %s off simulated nodes: %w", name, err)
		}
	}
	return await(ctx, func(ctx context.Context) error { return c.checkDaemonSets(ctx, false) })
}

// checkDaemonSets returns nil once the controller has seen kind's DaemonSets as they are and, if asked, has rolled them out.
func (c *cluster) checkDaemonSets(ctx context.Context, rolledOut bool) error {
	for _, name := range ownDaemonSets() {
		set, err := c.apps.DaemonSets(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue // the kind configuration left it out
		} else if err != nil {
			return err
		}
		status := set.Status
		if status.ObservedGeneration < set.Generation {
			return fmt.Errorf("the controller manager has not seen the change to %s", name)
		}
		if done := min(status.NumberReady, status.UpdatedNumberScheduled); rolledOut && done < status.DesiredNumberScheduled {
			return fmt.Errorf("%s runs on %d of %d nodes", name, done, status.DesiredNumberScheduled)
		}
	}
	return nil
}
