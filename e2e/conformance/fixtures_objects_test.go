package conformance

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/hack/testobjects"
)

func lease(w *world, name string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: testobjects.Meta(w.namespace, name),
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: ptr.To("test"), LeaseDurationSeconds: ptr.To(int32(3600)), RenewTime: ptr.To(metav1.NewMicroTime(w.env.Now()))},
	}
}

func (fixtures) LeaseCount() fixture {
	return fixture{
		params: "namespace: $NS", expect: []string{"valid.max <= 1"},
		healthy: func(w *world) { w.apply(lease(w, "leader")) }, breach: func(w *world) { w.comeAndGo(lease(w, "usurper")) },
	}
}

func (fixtures) LeaseGarbageCollection() fixture {
	return fixture{params: "namespace: $NS, labelSelector: app=leader", asks: true, healthy: func(w *world) { w.apply(lease(w, "leader")) }}
}

// node has the label ROLE=NAMESPACE, as nodes are in no namespace.
func node(w *world, role string, ready bool) *corev1.Node {
	condition := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionFalse}
	if ready {
		condition.Status = corev1.ConditionTrue
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: w.namespace + "-" + role, Labels: map[string]string{role: w.namespace}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{condition}},
	}
}

func (fixtures) WaitForNodes() fixture {
	return fixture{
		params: "labelSelector: awaited=$NS, minDesiredNodeCount: 1, maxDesiredNodeCount: 1, timeout: 1s",
		lasts:  true, breach: func(w *world) { w.remove(node(w, "awaited", true)) }, healthy: func(w *world) {
			awaited := node(w, "awaited", true)
			w.apply(awaited)
			awaited.Spec.Taints = []corev1.Taint{{Key: "other", Effect: corev1.TaintEffectPreferNoSchedule}} // in place of a new node's own
			w.apply(awaited)
		},
	}
}

func (fixtures) NodeHealthTracker() fixture {
	return fixture{
		params: "threshold: 0, ratio: 0",
		before: func(w *world) { w.apply(node(w, "well", true)) }, breach: func(w *world) { w.comeAndGo(node(w, "ill", false)) },
	}
}

func (fixtures) ClusterOOMsTracker() fixture {
	kill := func(w *world, name string) *corev1.Event {
		return &corev1.Event{
			ObjectMeta: testobjects.Meta(w.namespace, name), Reason: "OOMKilling", Message: "Killed process 7 (etcd)",
			InvolvedObject: corev1.ObjectReference{Kind: "Node", Namespace: w.namespace, Name: "node-0"},
		}
	}
	return fixture{
		params: "clusterOOMsTrackerEnabled: true",
		before: func(w *world) { w.apply(kill(w, "past")) }, lasts: true, breach: func(w *world) { w.apply(kill(w, "new")) },
	}
}

var oneGi = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}

func (fixtures) WaitForBoundPVCs() fixture {
	claim := func(w *world) *corev1.PersistentVolumeClaim {
		return &corev1.PersistentVolumeClaim{
			ObjectMeta: testobjects.Meta(w.namespace, "data"), Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, Resources: corev1.VolumeResourceRequirements{Requests: oneGi},
				StorageClassName: ptr.To("none"),
			},
		}
	}
	return fixture{
		params:  "namespace: $NS, desiredPVCCount: 1, timeout: 1s",
		healthy: func(w *world) { w.apply(claim(w)) }, lasts: true, breach: func(w *world) { w.remove(claim(w)) },
	}
}

func (fixtures) WaitForAvailablePVs() fixture {
	volume := func(w *world) *corev1.PersistentVolume {
		return &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: w.namespace, Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": w.namespace}},
			Status:     corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable},
			Spec: corev1.PersistentVolumeSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, Capacity: oneGi,
				PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}},
			},
		}
	}
	return fixture{
		params:  "provisioner: $NS, desiredPVCount: 1, timeout: 1s",
		healthy: func(w *world) { w.apply(volume(w)) }, lasts: true, breach: func(w *world) { w.remove(volume(w)) },
	}
}

func service(w *world, name string) *corev1.Service {
	return &corev1.Service{ObjectMeta: testobjects.Meta(w.namespace, name), Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": name}, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}, Type: corev1.ServiceTypeClusterIP,
		Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(80), Protocol: corev1.ProtocolTCP}},
	}}
}

// slice publishes a pod for the Service web.
func slice(w *world, pod *corev1.Pod, address string) *discoveryv1.EndpointSlice {
	return &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: w.namespace, Name: pod.Name, Labels: map[string]string{discoveryv1.LabelServiceName: "web"}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: ptr.To(""), Port: ptr.To(int32(80)), Protocol: ptr.To(corev1.ProtocolTCP)}},
		Endpoints: []discoveryv1.Endpoint{{
			Addresses: []string{address}, NodeName: &pod.Spec.NodeName,
			Conditions: discoveryv1.EndpointConditions{Ready: ptr.To(true), Serving: ptr.To(true), Terminating: ptr.To(false)},
			TargetRef:  &corev1.ObjectReference{Kind: "Pod", Namespace: w.namespace, Name: pod.Name, UID: pod.UID},
		}},
	}
}

func publish(w *world) {
	pod := testobjects.Ready(w.pod("web"))
	pod.Status.PodIP, pod.Status.PodIPs = "10.0.0.1", []corev1.PodIP{{IP: "10.0.0.1"}}
	w.apply(service(w, "web"), pod)
	w.apply(slice(w, pod, pod.Status.PodIP))
}

func (fixtures) EndpointsConsistency() fixture {
	return fixture{params: "namespace: $NS, slicesOnly: true, grace: 200ms", before: publish, breach: func(w *world) {
		ghost := slice(w, w.pod("ghost"), "10.0.0.2")
		w.apply(ghost)
		w.pass(2 * time.Second) // longer than the grace and any delay that the fault schedules plant
		w.remove(ghost)
	}}
}

func (fixtures) ServiceCreationLatency() fixture {
	return fixture{
		params: "namespace: $NS", expect: []string{"abandoned == 0"},
		healthy: publish, breach: func(w *world) { w.comeAndGo(service(w, "brief")) },
	}
}
