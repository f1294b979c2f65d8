package ownership

import (
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// writersOf returns the sorted field managers of an object's own fields.
// It leaves out those that write a subresource such as status, and those that only ever change an existing object.
func writersOf(object *objects.Meta) []string {
	var writers []string
	for _, entry := range object.ManagedFields {
		if entry.Subresource == "" && !onlyEdits(entry.Manager) {
			writers = append(writers, entry.Manager)
		}
	}
	slices.Sort(writers)
	return slices.Compact(writers)
}

// onlyEdits includes Plimsoll, as the objects that the run itself has created are known without their field managers.
func onlyEdits(manager string) bool {
	switch manager {
	case objects.FieldManager, "kubectl-annotate", "kubectl-edit", "kubectl-label", "kubectl-patch", "kubectl-rollout", "kubectl-set":
		return true
	}
	return false
}

// createdByHand reports whether an object comes from a tool with which people create objects.
func createdByHand(object *objects.Meta) bool {
	return slices.ContainsFunc(writersOf(object), func(manager string) bool {
		tool, _, _ := strings.Cut(strings.ToLower(manager), "-")
		switch tool {
		case "terraform", "hashicorp", "pulumi", "oc":
			return true
		}
		return strings.HasPrefix(manager, "kubectl") || manager == "helm"
	})
}

// isAnonymous reports whether an object has no field manager. One that is created with no content, as by
// `kubectl create serviceaccount`, gets none, and the server records none for its later updates.
func isAnonymous(object *objects.Meta) bool { return len(object.ManagedFields) == 0 }

// createdByControlPlane reports whether Kubernetes itself made an object, such as the claim of a StatefulSet's pod.
func createdByControlPlane(object Object) bool {
	if object.Kind.Kind == "ServiceAccount" && object.Name == "default" {
		return true // it has no fields, and so no field manager
	}
	writers := writersOf(object.Meta)
	return len(writers) > 0 && !slices.ContainsFunc(writers, func(manager string) bool { return !isControlPlane(manager) })
}

func isControlPlane(manager string) bool {
	switch manager {
	case "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "k3s":
		return true
	}
	return false
}

func createdDuring(object *objects.Meta, periods []objects.Period) bool {
	created := object.CreationTimestamp.Time
	return slices.ContainsFunc(periods, func(p objects.Period) bool {
		return created.After(p.From.Add(-timestampSlack)) && created.Before(p.Until.Add(timestampSlack))
	})
}
