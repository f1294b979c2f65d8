package clusters

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll/plimsoll/framework/internal/nodeinfo"
)

const maxGroupedNodes = 20000

// GroupedNodes is how many nodes the groups have in all.
func (s Spec) GroupedNodes() (count int) {
	for _, group := range s.NodeGroups {
		count += group.Count
	}
	return count
}

// Validate returns all that is wrong with the feature gates, the runtime configuration and the node groups.
// Whether a gate or an API exists shows only when the cluster starts. Each provider checks the other fields.
func (s Spec) Validate() error {
	var problems []error
	for _, gate := range slices.Sorted(maps.Keys(s.FeatureGates)) {
		if !regexp.MustCompile(`^(\w+:)?\w+$`).MatchString(gate) {
			problems = append(problems, fmt.Errorf("featureGates: %q is not the name of a gate", gate))
		}
	}
	for _, api := range slices.Sorted(maps.Keys(s.RuntimeConfig)) {
		if _, err := strconv.ParseBool(s.RuntimeConfig[api]); err != nil || !regexp.MustCompile(`^[\w./-]+$`).MatchString(api) {
			problems = append(problems, fmt.Errorf("runtimeConfig: %q: %q must be an API, such as resource.k8s.io/v1beta1, with true or false",
				api, s.RuntimeConfig[api]))
		}
	}
	taken := []string{"node", "simulated"} // by the nodes that are in no group
	for _, group := range s.NodeGroups {
		if slices.Contains(taken, group.Name) {
			problems = append(problems, fmt.Errorf("node group %q: other nodes have that name", group.Name))
		}
		taken = append(taken, group.Name)
		for _, err := range group.problems() {
			problems = append(problems, fmt.Errorf("node group %q: %w", group.Name, err))
		}
	}
	if count := s.GroupedNodes(); count > maxGroupedNodes && len(s.NodeGroups) > 1 {
		problems = append(problems, fmt.Errorf("the node groups have %d nodes, over the limit of %d", count, maxGroupedNodes))
	}
	return errors.Join(append(problems, s.checkDeviceAPI())...)
}

func (g NodeGroup) problems() []error {
	problems := []error{nodeinfo.CheckLabels(g.Labels)}
	if g.Name == "" || len(validation.IsDNS1123Label(g.Name+"-"+strconv.Itoa(maxGroupedNodes))) > 0 {
		problems = append(problems, errors.New("it needs a short name of lower-case letters, digits and dashes"))
	}
	if g.Count < 0 || g.Count > maxGroupedNodes {
		problems = append(problems, fmt.Errorf("count is %d, but must be between 0 and %d", g.Count, maxGroupedNodes))
	}
	for _, text := range g.Taints {
		_, err := nodeinfo.ParseTaint(text)
		problems = append(problems, err)
	}
	problems = append(problems, capacityProblems(g.Capacity, "resource", validation.IsQualifiedName)...)
	problems = append(problems, deviceProblems(g.Devices)...)
	return slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

// capacityProblems checks amounts and their names. An entry of the result may be nil.
func capacityProblems(capacity map[string]string, what string, checkName func(string) []string) (problems []error) {
	for _, name := range slices.Sorted(maps.Keys(capacity)) {
		if amount, err := resource.ParseQuantity(capacity[name]); err != nil || amount.Sign() < 0 {
			problems = append(problems, fmt.Errorf("capacity %s is %q, not a quantity such as 8 or 16Gi", name, capacity[name]))
		}
		problems = append(problems, nodeinfo.Invalid(what, name, checkName))
	}
	return problems
}
