package kube

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// IsHousekeepingKind reports whether objects of a kind come and change on timers of their own, as Leases and Events do.
func IsHousekeepingKind(group, kind string) bool {
	return group == "coordination.k8s.io" || group == "events.k8s.io" || group == "" && kind == "Event"
}

// IsLeaderLock reports whether an object does the job of a Lease. Before client-go v0.28, a ConfigMap or an Endpoints could.
func IsLeaderLock(object metav1.ObjectMeta) bool {
	return metav1.HasAnnotation(object, "control-plane.alpha.kubernetes.io/leader")
}
