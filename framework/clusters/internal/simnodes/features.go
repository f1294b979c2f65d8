package simnodes

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/version"
)

// feature is something that a kubelet declares in its node's status when the feature gate of that name is on.
// The scheduler and the API server refuse what needs a feature that the node does not declare.
type feature struct {
	name string
	// since is the minor version of Kubernetes from which it is declared.
	since       uint
	onByDefault bool
}

func features() []feature {
	return []feature{
		{"DRANodeAllocatableResources", 37, false},
		{"DRAOptionalNodeOperations", 37, false},
		{"ExtendWebSocketsToKubelet", 36, true},
		{"InPlacePodLevelResourcesVerticalScaling", 35, true},
		{"InPlacePodVerticalScalingInitContainers", 36, true},
		{"InPlacePodVerticalScalingMemoryBackedVolumes", 37, false},
		{"RestartAllContainersOnContainerExits", 35, true},
		{"UserNamespacesHostNetworkSupport", 36, false},
		{"VolumeBindMountOptions", 37, false},
	}
}

// declaredFeatures returns what a kubelet of that version declares under those gates, in order.
func declaredFeatures(kubeletVersion string, gates map[string]bool) (names []string) {
	v, err := version.ParseGeneric(kubeletVersion)
	if err != nil {
		return nil
	}
	// In 1.35 the declaration and all that it declares were alpha.
	const firstByDefault = 36
	isOn := func(f feature) bool {
		on, isSet := gates[f.name]
		switch {
		case v.Minor() < f.since:
			return false
		case isSet:
			return on
		case f.onByDefault && v.Minor() >= firstByDefault:
			return true
		default:
			return gates["AllAlpha"]
		}
	}
	if !isOn(feature{"NodeDeclaredFeatures", 35, true}) {
		return nil
	}
	for _, f := range features() {
		if isOn(f) {
			names = append(names, f.name)
		}
	}
	slices.Sort(names)
	return names
}
