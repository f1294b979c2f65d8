// Package simnodes adds simulated nodes to a cluster, and configures the process that plays their kubelets.
//
// To use it, start the Program of a Config in a process.Group, then call AddNodes on its Nodes.
package simnodes

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/kubelet"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/process"
	"github.com/plimsoll/plimsoll/framework/internal/nodeinfo"
)

// Label is "true" on every simulated node.
const Label = nodeinfo.SimulatedLabel

// Config describes the simulated nodes of one cluster.
type Config struct {
	// Spec gives the zones, pods per node, delays and grace period. Zero fields take their defaults.
	Spec clusters.Spec
	// KubeletVersion is what the nodes report.
	KubeletVersion string
	// Taints go on every node.
	Taints []corev1.Taint
	// NoAddress leaves out the InternalIP, to which a real network plugin would try to route.
	NoAddress bool
	// Volumes makes volumes for the claims of kubelet.Provisioner.
	Volumes bool
}

// Program returns the command that plays the kubelets, for the group in dir. kubeconfig is a file in that folder.
func (c Config) Program(dir, kubeconfig string) (process.Program, error) {
	return kubelet.Config{
		Dir:        dir,
		Kubeconfig: kubeconfig,
		Timing: kubelet.Timing{
			Startup:     c.Spec.PodStartupDelay,
			Job:         c.Spec.JobDuration,
			Termination: c.Spec.PodTerminationDelay,
		},
		// A lease is renewed four times in its duration, so several renewals fit in the grace period.
		LeaseDuration: max(time.Second, min(cmp.Or(c.Spec.NodeGracePeriod, time.Minute), 40*time.Second)),
		Volumes:       c.Volumes,
	}.Program()
}
