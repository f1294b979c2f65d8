package podview

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/internal/podstatus"
)

const maxTroubleBytes = 300

// Why says in a few words what state the pod is in, and what holds it there.
func (p *Pod) Why() string {
	var why string
	switch {
	case p.Terminating:
		return "terminating"
	case p.Available():
		return "ready"
	case p.Phase == Succeeded:
		return "succeeded"
	case p.Phase == Failed:
		why = joined("failed", p.trouble.String())
	case !p.trouble.Empty():
		why = p.trouble.String()
	case p.Node.Empty():
		why = "not scheduled yet"
	case p.Phase == Running:
		why = "running but not ready"
	default:
		why = "starting on " + p.Node.String()
	}
	if p.Restarts > 0 {
		why += fmt.Sprintf(" (restarts: %d)", p.Restarts)
	}
	return why
}

// Troubled reports whether the cluster has named a cause for the pod not being ready.
func (p *Pod) Troubled() bool { return !p.trouble.Empty() }

// troubleOf returns the cluster's own reason for a pod not being ready, or "".
func troubleOf(status *corev1.PodStatus) string {
	if status.Reason != "" {
		return joined(status.Reason, status.Message)
	}
	if cause, stuck := podstatus.Stuck(status); stuck {
		return joined(cause.Reason, cause.Message)
	}
	for i := range status.Conditions {
		if c := &status.Conditions[i]; c.Type == corev1.PodReady && c.Reason == "ReadinessGatesNotReady" {
			return joined(c.Reason, c.Message)
		}
	}
	return ""
}

func joined(reason, message string) string {
	if len(message) > maxTroubleBytes {
		message = strings.ToValidUTF8(message[:maxTroubleBytes], "") + "..."
	}
	if reason == "" || message == "" {
		return reason + message
	}
	return reason + ": " + message
}
