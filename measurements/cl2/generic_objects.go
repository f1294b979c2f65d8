package cl2

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/census"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/status"
)

const genericObjectsName = "WaitForGenericK8sObjects"

type genericObjectsConfig struct {
	ObjectGroup    string `json:"objectGroup"    doc:"The API group. Empty for the core group."`
	ObjectVersion  string `json:"objectVersion"  doc:"Required."`
	ObjectResource string `json:"objectResource" doc:"The plural name. Required."`

	MinDesiredObjectCount *int     `json:"minDesiredObjectCount" min:"0" limit:"true" doc:"How many objects must have succeeded or failed. Required."`
	MaxFailedObjectCount  int      `json:"maxFailedObjectCount" min:"0" limit:"true" doc:"How many may have failed."`
	SuccessfulConditions  []string `json:"successfulConditions" limit:"true" doc:"Each Type=Status. With no conditions at all, every object has succeeded."`
	FailedConditions      []string `json:"failedConditions" limit:"true" doc:"Each Type=Status. An object with one of these has failed, whatever else it has."`

	LabelSelector   string          `json:"labelSelector"   doc:"Selects objects by label."`
	NamespaceRange  *namespaceRange `json:"namespaceRange"  doc:"Default: cluster-scoped objects only."`
	Timeout         time.Duration   `json:"timeout"         default:"30m" min:"0" limit:"timeout" doc:""`
	RefreshInterval time.Duration   `json:"refreshInterval" doc:"No effect: the wait ends at the event that satisfies it."`
}

type namespaceRange struct {
	Min           int    `json:"min"           doc:"The first namespace's number."`
	Max           int    `json:"max"           doc:"The last namespace's number."`
	Prefix        string `json:"prefix"        doc:"Default: that of the run's namespaces."`
	AllNamespaces bool   `json:"allNamespaces" doc:"Takes the place of the other keys."`
}

// contains reports whether a namespace is in the range. A nil range contains only cluster-scoped objects.
func (r *namespaceRange) contains(namespace, defaultPrefix string) bool {
	if r == nil {
		return namespace == ""
	}
	if r.AllNamespaces {
		return true
	}
	suffix, hasPrefix := strings.CutPrefix(namespace, cmp.Or(r.Prefix, defaultPrefix)+"-")
	number, err := strconv.Atoi(suffix)
	isNumbered := hasPrefix && err == nil && strconv.Itoa(number) == suffix
	return isNumbered && r.Min <= number && number <= r.Max
}

func (c genericObjectsConfig) Validate() error {
	problems := []error{
		required("minDesiredObjectCount", c.MinDesiredObjectCount),
		selection.Validate(framework.Query{LabelSelector: c.LabelSelector}), params.Validate(c),
	}
	if c.ObjectVersion == "" || c.ObjectResource == "" || strings.ContainsAny(c.ObjectGroup+c.ObjectVersion, "/?#%") {
		problems = append(problems, errors.New("objectVersion and objectResource are required, and the group and the version are plain names"))
	}
	if r := c.NamespaceRange; r != nil && !r.AllNamespaces && r.Min > r.Max {
		problems = append(problems, errors.New("namespaceRange.min is above its max"))
	}
	for _, condition := range slices.Concat(c.SuccessfulConditions, c.FailedConditions) {
		if !strings.Contains(condition, "=") {
			problems = append(problems, fmt.Errorf("condition %q is not of the form Type=Status", condition))
		}
	}
	return errors.Join(problems...)
}

func (c genericObjectsConfig) Goal() census.ResourceGoal {
	parse := func(lines []string) (conditions []status.Condition) {
		for _, line := range lines {
			name, value, _ := strings.Cut(line, "=")
			conditions = append(conditions, status.NewCondition(name, value))
		}
		return conditions
	}
	return census.ResourceGoal{
		Resource:      schema.GroupVersionResource{Group: c.ObjectGroup, Version: c.ObjectVersion, Resource: c.ObjectResource},
		LabelSelector: c.LabelSelector,
		InNamespace:   c.NamespaceRange.contains,
		Good:          parse(c.SuccessfulConditions),
		Bad:           parse(c.FailedConditions),
		Least:         *c.MinDesiredObjectCount,
		MostFailed:    c.MaxFailedObjectCount,
		Timeout:       cmp.Or(c.Timeout, 30*time.Minute),
	}
}

func genericObjectsMethod() framework.Method {
	return fold.Define(framework.Method{
		Name:    genericObjectsName,
		Summary: "Waits until enough objects of any resource have a condition.",
		PassRule: "Within the timeout minDesiredObjectCount have succeeded or failed, and no more than maxFailedObjectCount " +
			"have failed.",
		Metrics: census.ResourceMetrics(), SingleCall: true,
	}, blank[census.Resource[genericObjectsConfig]])
}
