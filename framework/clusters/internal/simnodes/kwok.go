// Package simnodes adds simulated nodes to a cluster, and configures the kwok process that plays their kubelets.
//
// To use it, start the Program of a Config in a process.Group, then call AddNodes on its Nodes.
package simnodes

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/process"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
	"github.com/plimsoll/plimsoll/framework/internal/nodeinfo"
)

const (
	// Label is "true" on every simulated node.
	Label = nodeinfo.SimulatedLabel
	// Provisioner is the provisioner of storage classes whose claims are given simulated volumes.
	Provisioner = "plimsoll.dev/simulated"

	// manualAnnotation on a pod leaves its status to the user.
	manualAnnotation = "plimsoll.dev/manual-status"
	// podCIDR serves nodes that were given no range of their own.
	podCIDR = "10.128.0.0/9"
)

//go:embed kwok.yaml
var kwokTemplate string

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
	// Volumes makes volumes for the claims of Provisioner.
	Volumes bool
}

// Program writes kwok's configuration into dir, and returns the command that runs the kwok at path against a kubeconfig file.
func (c Config) Program(path, dir, kubeconfig string) (process.Program, error) {
	// kwok renews four times a lease, so several renewals fit in the grace period.
	lease := min(cmp.Or(c.Spec.NodeGracePeriod, time.Minute), 40*time.Second)
	pointer := strings.NewReplacer("/", "~1") // a key as part of a JSON pointer
	values := struct {
		Selector, PodCIDR, Manual, Provisioner          string
		StopRequest, StopRequestPointer, StoppedPointer string
		LeaseSeconds                                    int
		PodStartupDelay, JobDuration                    time.Duration
		Volumes                                         bool
	}{
		Selector:           Label + "=true,!" + nodeinfo.StoppedLabel,
		PodCIDR:            podCIDR,
		Manual:             manualAnnotation,
		Provisioner:        Provisioner,
		StopRequest:        nodeinfo.StopRequest,
		StopRequestPointer: pointer.Replace(nodeinfo.StopRequest),
		StoppedPointer:     pointer.Replace(nodeinfo.StoppedLabel),
		LeaseSeconds:       max(1, int(lease.Seconds())),
		PodStartupDelay:    c.Spec.PodStartupDelay,
		JobDuration:        cmp.Or(c.Spec.JobDuration, time.Second),
		Volumes:            c.Volumes,
	}
	var text bytes.Buffer
	tmpl, err := template.New("kwok").Delims("[[", "]]").Parse(kwokTemplate)
	if err == nil {
		err = tmpl.Execute(&text, values)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "kwok.yaml"), text.Bytes(), 0o600)
	}
	if err != nil {
		return process.Program{}, fmt.Errorf("configuring kwok: %w", err)
	}
	// The name is relative to the group's folder, because kwok splits this flag at commas.
	args := []string{"--config=kwok.yaml", "--kubeconfig=" + kubeconfig, "--v=WARN"}
	return process.Program{Name: programs.Kwok, Path: path, Args: args}, nil
}
