package hub

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// runningPod is about as large as the pod of a plain Deployment on a real node.
func runningPod() *corev1.Pod {
	requests := corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("64Mi")}
	container := corev1.Container{
		Name: "web", Image: "web:1.2.3", Resources: corev1.ResourceRequirements{Requests: requests},
		Ports:        []corev1.ContainerPort{{ContainerPort: 8080}},
		VolumeMounts: []corev1.VolumeMount{{Name: "token", MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}},
	}
	for i := range 5 {
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: "a value"})
	}
	fields := &metav1.FieldsV1{Raw: []byte(strings.Repeat(`{"f:name":{}}`, 60))}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: "web-6d5f8c7b9-abcde", UID: "0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0", ResourceVersion: "123456",
			Labels:          map[string]string{"app": "web", "pod-template-hash": "6d5f8c7b9"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-6d5f8c7b9"}},
			ManagedFields:   []metav1.ManagedFieldsEntry{{Manager: "controller", FieldsV1: fields}, {Manager: "kubelet", FieldsV1: fields}},
		},
		Spec: corev1.PodSpec{
			NodeName: "node-1", Containers: []corev1.Container{container}, Volumes: []corev1.Volume{{Name: "token"}},
			Tolerations: []corev1.Toleration{{Key: corev1.TaintNodeNotReady}, {Key: corev1.TaintNodeUnreachable}},
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Name: "web", Image: "web:1.2.3"}}},
	}
	for _, condition := range []corev1.PodConditionType{"PodScheduled", "Initialized", "ContainersReady", "Ready"} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: condition, Status: "True"})
	}
	return pod
}

// BenchmarkMask decodes a pod for a view that needs its labels, node and readiness.
func BenchmarkMask(b *testing.B) {
	data, err := runningPod().Marshal()
	if err != nil {
		b.Fatal(err)
	}
	fields := []string{"metadata.labels", "spec.nodeName", "status.phase", "status.conditions.type", "status.conditions.status"}
	for name, fields := range map[string][]string{"with": fields, "without": nil} {
		b.Run(name, func(b *testing.B) {
			key := podKey()
			key.View.Fields = fields
			decoder, err := newDecoder(key)
			if err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			for b.Loop() {
				if _, err := decoder.record(payload{data: data, protobuf: true}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
