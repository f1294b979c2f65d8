package clusters

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/plimsoll/plimsoll/framework/internal/nodeinfo"
	"github.com/plimsoll/plimsoll/internal/dra"
)

// Kubernetes' limits on a ResourceSlice.
const (
	maxDriverName = 63
	maxDevices    = 128
	// maxProperties bounds a device's attributes and capacities together. It leaves room for index and uuid.
	maxProperties = 30
)

// Devices are the devices of one driver on a simulated node, which publishes them for dynamic resource allocation.
type Devices struct {
	Driver     string            `json:"driver"               doc:"The driver's name, such as gpu.example.com. A DeviceClass of that name selects its devices. Required."`
	Count      int               `json:"count"                doc:"How many each node has, from 1 to 128. Required."`
	Attributes map[string]any    `json:"attributes,omitempty" doc:"What selectors can read of each device, beside index and uuid: texts, whole numbers, booleans and versions."`
	Capacity   map[string]string `json:"capacity,omitempty"   doc:"What each device has, such as memory: 80Gi."`
}

// Drivers names the drivers of the node groups' devices, in order.
func (s Spec) Drivers() []string {
	var drivers []string
	for _, group := range s.NodeGroups {
		for _, devices := range group.Devices {
			drivers = append(drivers, devices.Driver)
		}
	}
	slices.Sort(drivers)
	return slices.Compact(drivers)
}

// checkDeviceAPI refuses devices on a cluster whose settings leave it without their API.
func (s Spec) checkDeviceAPI() error {
	if len(s.Drivers()) == 0 {
		return nil
	}
	const gate = "DynamicResourceAllocation"
	asked, err := version.ParseGeneric(s.KubernetesVersion)
	if err == nil && asked.LessThan(version.MajorMinor(1, 34)) {
		return fmt.Errorf("%s, but kubernetesVersion is %s", dra.Requirement, s.KubernetesVersion)
	}
	if on, isSet := s.FeatureGates[gate]; isSet && !on {
		return fmt.Errorf("devices need the feature gate %s, but featureGates turns it off", gate)
	}
	if on, err := strconv.ParseBool(s.RuntimeConfig[dra.APIVersion]); err == nil && !on {
		return fmt.Errorf("devices need the API %s, but runtimeConfig turns it off", dra.APIVersion)
	}
	return nil
}

// deviceProblems returns all that is wrong with the devices of one node.
func deviceProblems(all []Devices) (problems []error) {
	var drivers []string
	for _, devices := range all {
		if slices.Contains(drivers, devices.Driver) {
			problems = append(problems, fmt.Errorf("devices: driver %q is listed twice", devices.Driver))
		}
		drivers = append(drivers, devices.Driver)
		for _, err := range devices.problems() {
			problems = append(problems, fmt.Errorf("devices of %q: %w", devices.Driver, err))
		}
	}
	return problems
}

func (d Devices) problems() (problems []error) {
	if len(d.Driver) > maxDriverName || len(validation.IsDNS1123Subdomain(d.Driver)) > 0 {
		problems = append(problems,
			fmt.Errorf("driver must be a lower-case DNS name of at most %d characters, such as gpu.example.com", maxDriverName))
	}
	if d.Count < 1 || d.Count > maxDevices {
		problems = append(problems, fmt.Errorf("count is %d, but must be between 1 and %d, which fills a ResourceSlice", d.Count, maxDevices))
	}
	if count := len(d.Attributes) + len(d.Capacity); count > maxProperties {
		return append(problems, fmt.Errorf("attributes and capacity have %d entries, over the limit of %d", count, maxProperties))
	}
	for _, name := range slices.Sorted(maps.Keys(d.Attributes)) {
		if _, err := dra.Attribute(d.Attributes[name]); err != nil {
			problems = append(problems, fmt.Errorf("attribute %s: %w", name, err))
		}
		problems = append(problems, nodeinfo.Invalid("attribute", name, isPropertyName))
	}
	problems = append(problems, capacityProblems(d.Capacity, "capacity", isPropertyName)...)
	return slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

// isPropertyName checks the name of a device's attribute or capacity.
func isPropertyName(name string) []string {
	parts := regexp.MustCompile(`^(?:([^/]{1,63})/)?[A-Za-z_]\w{0,31}$`).FindStringSubmatch(name)
	switch {
	case parts == nil:
		return []string{"it must be at most 32 letters, digits and underscores, with an optional DOMAIN/ before them"}
	case parts[1] != "":
		return validation.IsDNS1123Subdomain(parts[1])
	}
	return nil
}

// Validate returns all that is wrong with the devices.
func (d Devices) Validate() error { return errors.Join(d.problems()...) }
