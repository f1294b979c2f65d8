package kube

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// IsLeaderLock reports whether an object does the job of a Lease. Before client-go v0.28, a ConfigMap or an Endpoints could.
func IsLeaderLock(object metav1.ObjectMeta) bool {
	return metav1.HasAnnotation(object, "control-plane.alpha.kubernetes.io/leader")
}
