package faults

import (
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/plimsoll/plimsoll/framework/internal/nodeinfo"
)

const (
	annotationPrefix = "plimsoll.dev/fault-"
	stopAnnotation   = annotationPrefix + "stop"
	cordonAnnotation = annotationPrefix + "cordon"
)

// nodeEdit is a reversible change to a node. The write that makes it also annotates the node with the fault's id,
// so that Undo never reverses what a user or another run did.
type nodeEdit struct {
	annotation string
	// eligible describes a node that can take the edit, such as "uncordoned".
	eligible string
	// present reports whether a node has the change already, whoever made it.
	present func(*corev1.Node) bool
	// revert leaves the change in place if somebody has since made it their own.
	apply, revert func(*corev1.Node)
}

func (e nodeEdit) fits(node *corev1.Node) bool {
	return node.Annotations[e.annotation] == "" && !e.present(node)
}

func (s Spec) nodeEdit() nodeEdit {
	switch s.Type {
	case CordonNodes, DrainNodes:
		return cordonEdit()
	case TaintNodes:
		taint, _ := s.taint() // validated
		return taintEdit(taint)
	default:
		return stopEdit()
	}
}

// stopEdit only annotates the node. The cluster's provider does the stopping.
func stopEdit() nodeEdit {
	return nodeEdit{
		annotation: stopAnnotation,
		eligible:   "running",
		present:    func(node *corev1.Node) bool { return node.Labels[nodeinfo.StoppedLabel] != "" },
		apply:      func(*corev1.Node) {},
		revert:     func(*corev1.Node) {},
	}
}

func cordonEdit() nodeEdit {
	return nodeEdit{
		annotation: cordonAnnotation,
		eligible:   "uncordoned",
		present:    func(node *corev1.Node) bool { return node.Spec.Unschedulable },
		apply:      func(node *corev1.Node) { node.Spec.Unschedulable = true },
		revert: func(node *corev1.Node) {
			if !cordonedAgain(node) {
				node.Spec.Unschedulable = false
			}
		},
	}
}

// cordonedAgain reports whether somebody has lifted a fault's cordon and set their own.
// The field manager that wrote the fault's annotation then no longer manages spec.unschedulable.
func cordonedAgain(node *corev1.Node) bool {
	return slices.ContainsFunc(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		managed, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&entry)
		if err != nil {
			return false
		}
		_, hasAnnotation, _ := unstructured.NestedFieldNoCopy(managed, "fieldsV1", "f:metadata", "f:annotations", "f:"+cordonAnnotation)
		_, hasCordon, _ := unstructured.NestedFieldNoCopy(managed, "fieldsV1", "f:spec", "f:unschedulable")
		return hasAnnotation && !hasCordon
	})
}

func taintAnnotation(taint corev1.Taint) string {
	digest := sha256.Sum256([]byte(taint.Key + ":" + string(taint.Effect)))
	return fmt.Sprintf("%staint-%x", annotationPrefix, digest[:4])
}

func taintEdit(taint corev1.Taint) nodeEdit {
	sameKeyAndEffect := func(other corev1.Taint) bool { return other.MatchTaint(&taint) }
	identical := func(other corev1.Taint) bool { return sameKeyAndEffect(other) && other.Value == taint.Value }
	return nodeEdit{
		annotation: taintAnnotation(taint),
		eligible:   "untainted",
		present:    func(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, sameKeyAndEffect) },
		apply:      func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, taint) },
		revert:     func(node *corev1.Node) { node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, identical) },
	}
}
