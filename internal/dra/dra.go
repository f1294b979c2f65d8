// Package dra has what the parts of Plimsoll share about dynamic resource allocation.
// The oldest libraries that go.mod allows have no Go types for that API, so its objects are plain JSON values.
package dra

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/plimsoll/plimsoll/internal/kube"
)

const (
	// APIVersion is served from Kubernetes 1.34 on.
	APIVersion = "resource.k8s.io/v1"
	// Requirement tells a user what the cluster lacks.
	Requirement = "devices need the API " + APIVersion + ", which Kubernetes serves from 1.34 on"

	// Annotation lists devices, as JSON, for a simulated node to publish. It is on the node, or on a pod that plays a driver there.
	Annotation = "plimsoll.dev/devices"
	// SliceLabel is on the ResourceSlices that simulated nodes publish. Its value is the driver.
	SliceLabel = "plimsoll.dev/simulated-driver"
)

// The resources of the API.
var (
	Claims  = kube.Resource{APIVersion: APIVersion, Kind: "ResourceClaim", Plural: "resourceclaims", Namespaced: true}
	Classes = kube.Resource{APIVersion: APIVersion, Kind: "DeviceClass", Plural: "deviceclasses"}
	Slices  = kube.Resource{APIVersion: APIVersion, Kind: "ResourceSlice", Plural: "resourceslices"}
)

// Object is a manifest, or a part of one.
type Object = map[string]any

// Class returns the DeviceClass that has a driver's name, and selects all its devices. The name must be valid.
// If extendedResource is set, a container can ask for a device by that name in its limits.
func Class(driver, extendedResource string) Object {
	selector := Object{"cel": Object{"expression": "device.driver == '" + driver + "'"}}
	spec := Object{"selectors": []any{selector}}
	if extendedResource != "" {
		spec["extendedResourceName"] = extendedResource
	}
	return Object{"apiVersion": APIVersion, "kind": Classes.Kind, "metadata": Object{"name": driver}, "spec": spec}
}

// Attribute returns a device's attribute as a ResourceSlice has it. A text such as 1.2.0 is a version.
func Attribute(value any) (Object, error) {
	const longestText = 64
	switch v := value.(type) {
	case bool:
		return Object{"bool": v}, nil
	case int, int32, int64:
		return Object{"int": v}, nil
	case float64: // as a whole number comes back from JSON
		if v == float64(int64(v)) {
			return Object{"int": int64(v)}, nil
		}
	case string:
		if len(v) > longestText {
			return nil, fmt.Errorf("its text is over the limit of %d bytes", longestText)
		}
		if parsed, err := version.ParseSemantic(v); err == nil && parsed.String() == v {
			return Object{"version": v}, nil
		}
		return Object{"string": v}, nil
	}
	return nil, fmt.Errorf("%v is not a text, a whole number, true or false", value)
}
