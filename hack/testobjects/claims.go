package testobjects

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll/plimsoll/internal/dra"
)

// ResourceClaim returns a claim for one device of the class gpu.example.com.
func ResourceClaim(namespace, name string) *unstructured.Unstructured {
	request := dra.Object{"name": "gpu", "exactly": dra.Object{"deviceClassName": "gpu.example.com"}}
	return &unstructured.Unstructured{Object: dra.Object{
		"apiVersion": dra.APIVersion, "kind": dra.Claims.Kind,
		"metadata": dra.Object{"namespace": namespace, "name": name},
		"spec":     dra.Object{"devices": dra.Object{"requests": []any{request}}},
	}}
}

// Allocated gives a [ResourceClaim] its device, and returns it.
func Allocated(claim *unstructured.Unstructured) *unstructured.Unstructured {
	result := dra.Object{"request": "gpu", "driver": "gpu.example.com", "pool": "nowhere", "device": "gpu-0"}
	claim.Object["status"] = dra.Object{"allocation": dra.Object{"devices": dra.Object{"results": []any{result}}}}
	return claim
}
