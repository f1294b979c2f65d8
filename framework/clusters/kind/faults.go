package kind

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/simnodes"
)

// StopNodes freezes real nodes, which keeps their addresses as stopping would not, and silences simulated ones.
func (c *cluster) StopNodes(ctx context.Context, names []string) error {
	return c.switchNodes(ctx, names, "running", "pause", (*simnodes.Nodes).StopNodes)
}

// StartNodes undoes StopNodes.
func (c *cluster) StartNodes(ctx context.Context, names []string) error {
	return c.switchNodes(ctx, names, "paused", "unpause", (*simnodes.Nodes).StartNodes)
}

// switchNodes runs verb on the named containers of this cluster that have the status, and hands other names to simulated.
func (c *cluster) switchNodes(ctx context.Context, names []string, status, verb string,
	simulated func(*simnodes.Nodes, context.Context, []string) error,
) error {
	due, err := c.Engine.containers(ctx, c.KindName, "status="+status)
	if err != nil {
		return err
	}
	due = slices.DeleteFunc(due, func(name string) bool { return !slices.Contains(names, name) })
	if len(due) > 0 {
		if _, err := c.Engine.run(ctx, append([]string{verb}, due...)...); err != nil {
			return err
		}
	}
	others := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return slices.Contains(c.Workers, name) || slices.Contains(c.ControlPlanes, name)
	})
	nodes, err := c.simulation().Nodes(c.config)
	if err != nil {
		return err
	}
	return simulated(nodes, ctx, others)
}

// These run in a control plane's container, with a static pod's name as $1. The kubelet starts no pod
// without a manifest, but would stop it gracefully, which open watches can drag out for a minute.
const (
	stopScript = `set -e
[ ! -e "/etc/kubernetes/manifests/$1.yaml" ] || mv "/etc/kubernetes/manifests/$1.yaml" "/etc/kubernetes/$1.stopped"
while :; do
	containers=$(ctr -n k8s.io containers list -q "labels.\"io.kubernetes.container.name\"==$1")
	tasks=$(ctr -n k8s.io tasks list)
	alive=
	for id in $containers; do
		if echo "$tasks" | grep -q "^$id .*RUNNING"; then
			alive=yes
			ctr -n k8s.io tasks kill --signal SIGKILL "$id" || true
		fi
	done
	[ -n "$alive" ] || exit 0
	sleep 0.1
done`
	startScript = `[ ! -e "/etc/kubernetes/$1.stopped" ] || mv "/etc/kubernetes/$1.stopped" "/etc/kubernetes/manifests/$1.yaml"`
)

// securePort is where a component serves, inside its node.
func securePort(component clusters.Component) (string, error) {
	switch component {
	case clusters.APIServer:
		return "6443", nil
	case clusters.ControllerManager:
		return "10257", nil
	case clusters.Scheduler:
		return "10259", nil
	}
	return "", fmt.Errorf("no component is named %q", component)
}

func staticPod(component clusters.Component) string { return "kube-" + string(component) }

// StopComponent kills a component on every control plane.
func (c *cluster) StopComponent(ctx context.Context, component clusters.Component) error {
	return c.onControlPlanes(ctx, stopScript, component)
}

// StartComponent returns once the component serves on every control plane.
func (c *cluster) StartComponent(ctx context.Context, component clusters.Component) error {
	if err := c.onControlPlanes(ctx, startScript, component); err != nil {
		return err
	}
	return await(ctx, func(ctx context.Context) error {
		path := "/healthz"
		if component == clusters.APIServer {
			// Asked from outside first, which costs the starting server's machine no process.
			path = "/readyz"
			if err := c.core.RESTClient().Get().AbsPath(path).MaxRetries(0).Do(ctx).Error(); err != nil {
				return fmt.Errorf("the API server is not ready: %w", err)
			}
		}
		for _, node := range c.ControlPlanes {
			if _, err := c.get(ctx, node, component, path); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *cluster) onControlPlanes(ctx context.Context, script string, component clusters.Component) error {
	if _, err := securePort(component); err != nil {
		return err
	}
	var errs []error
	for _, node := range c.ControlPlanes {
		if _, err := c.Engine.run(ctx, "exec", node, "sh", "-c", script, "sh", staticPod(component)); err != nil {
			errs = append(errs, fmt.Errorf("%s on %s: %w", component, node, err))
		}
	}
	return errors.Join(errs...)
}

// get reads a path from a component, on its node's loopback. Its certificate is self-signed.
func (c *cluster) get(ctx context.Context, node string, component clusters.Component, path string) ([]byte, error) {
	server := "http://127.0.0.1:2381" // where kubeadm has etcd serve its metrics
	if component != clusters.Etcd {
		port, err := securePort(component)
		if err != nil {
			return nil, err
		}
		server = "https://localhost:" + port
	}
	body, err := c.Engine.run(ctx, "exec", node, "kubectl", "--kubeconfig=/etc/kubernetes/admin.conf",
		"--server="+server, "--insecure-skip-tls-verify", "--request-timeout=20s", "get", "--raw", path)
	if err != nil {
		return nil, fmt.Errorf("%s on %s: %w", component, node, err)
	}
	return body, nil
}

// ReadComponent reads from the leading instance, or from the first API server.
func (c *cluster) ReadComponent(ctx context.Context, component clusters.Component, path string) ([]byte, error) {
	node := c.ControlPlanes[0]
	if len(c.ControlPlanes) == 1 && component == clusters.APIServer {
		return c.core.RESTClient().Get().RequestURI(path).DoRaw(ctx)
	}
	if len(c.ControlPlanes) > 1 && component != clusters.APIServer && component != clusters.Etcd {
		leader, err := c.leader(ctx, component)
		if err != nil {
			return nil, err
		}
		node = leader
	}
	return c.get(ctx, node, component, path)
}

func (c *cluster) leader(ctx context.Context, component clusters.Component) (string, error) {
	coordination, err := coordinationv1client.NewForConfig(c.config)
	if err != nil {
		return "", err
	}
	lease, err := coordination.Leases(metav1.NamespaceSystem).Get(ctx, staticPod(component), metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	for _, node := range c.ControlPlanes {
		if holder := lease.Spec.HolderIdentity; holder != nil && strings.HasPrefix(*holder, node+"_") {
			return node, nil
		}
	}
	return "", fmt.Errorf("the %s has no leader", component)
}
