package shop

import (
	"crypto/rand"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Every child has these labels.
const (
	shopLabel = "example.plimsoll.dev/shop"
	roleLabel = "example.plimsoll.dev/role"
)

// The roles of the children.
const (
	frontRole   = "front"
	keyRole     = "key"
	tillRole    = "till"
	listingRole = "listing"
	saleRole    = "sale"
)

func (s *shop) labelsOf(role string) map[string]string {
	return map[string]string{shopLabel: s.Name, roleLabel: role}
}

// named is the metadata of a child that is named after its Shop and its role.
func (s *shop) named(role string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:            s.Name + "-" + role,
		Labels:          s.labelsOf(role),
		Annotations:     map[string]string{"example.plimsoll.dev/made": time.Now().UTC().Format(time.RFC3339)},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(s, groupVersion().WithKind("Shop"))},
	}
}

// generated is the metadata of a child whose name the server makes up.
func (s *shop) generated(role string) metav1.ObjectMeta {
	meta := s.named(role)
	meta.Name, meta.GenerateName = "", meta.Name+"-"
	return meta
}

func (s *shop) front() *corev1.Service {
	spec := corev1.ServiceSpec{Selector: s.labelsOf(tillRole), Ports: []corev1.ServicePort{{Port: 80}}}
	return &corev1.Service{ObjectMeta: s.named(frontRole), Spec: spec}
}

func (s *shop) key() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: s.generated(keyRole), StringData: map[string]string{"key": rand.Text()}}
}

// listing has no owner, as if it were kept outside the cluster. Only the Shop's finalizer keeps it from being left behind.
func (s *shop) listing() *corev1.ConfigMap {
	listing := &corev1.ConfigMap{ObjectMeta: s.named(listingRole), Data: map[string]string{"shopUID": string(s.UID)}}
	listing.OwnerReferences = nil
	return listing
}

func (s *shop) banner() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: s.named(saleRole), Data: map[string]string{"text": "Everything must go"}}
}

func (s *shop) salePod() *corev1.Pod { return newPod(s.named(saleRole)) }

func (s *shop) till() *corev1.Pod { return newPod(s.generated(tillRole)) }

func newPod(meta metav1.ObjectMeta) *corev1.Pod {
	container := corev1.Container{Name: "main", Image: "registry.k8s.io/pause:3.10"}
	return &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{Containers: []corev1.Container{container}}}
}
