// Package shop is a small operator for plimsoll explore to find bugs in. The bundled scenario of the same name runs it.
//
// For each Shop it keeps a Service, a Secret, some pods that are the tills, and a listing that other shops can see.
// During a sale there is also a banner, and a pod that shows it.
//
// With no flag it survives every fault. With --bug it makes one of the mistakes in bugs.go, none of which shows without a fault.
package shop

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

func groupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: "example.plimsoll.dev", Version: "v1"}
}

type shop struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              shopSpec   `json:"spec"`
	Status            shopStatus `json:"status"`
}

type shopSpec struct {
	Tills int  `json:"tills"`
	Sale  bool `json:"sale"`
}

type shopStatus struct {
	// SecretName is the name of the Shop's Secret, which the server makes up.
	SecretName string             `json:"secretName,omitempty"`
	SecretUID  types.UID          `json:"secretUID,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

func (s *shop) DeepCopyObject() runtime.Object {
	copied := *s
	copied.ObjectMeta = *s.DeepCopy()
	copied.Status.Conditions = slices.Clone(s.Status.Conditions)
	return &copied
}

type shopList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []shop `json:"items"`
}

func (l *shopList) DeepCopyObject() runtime.Object {
	copied := &shopList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, item := range l.Items {
		copied.Items = append(copied.Items, *item.DeepCopyObject().(*shop))
	}
	return copied
}
