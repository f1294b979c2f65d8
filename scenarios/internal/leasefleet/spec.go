package leasefleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	defaultName     = "server"
	defaultDuration = 30 * time.Second
	maxCount        = 100_000
)

// Spec is the `leases` step. With a count it starts holding leases. With only
// abandon it acts on those that an earlier step of the same namespace and name holds.
type Spec struct {
	Namespace  string            `json:"namespace"  doc:"Where the leases are made. Required."`
	Name       string            `json:"name"       doc:"The leases, and their holders, are called NAME-0, NAME-1 and so on. Default: server."`
	Count      int               `json:"count"      doc:"How many leases to create, and to renew until the run ends. A later step of the same name adds more."`
	Labels     map[string]string `json:"labels"     doc:"Labels of the leases, for a measurement's labelSelector."`
	Duration   time.Duration     `json:"duration"   default:"30s" doc:"How long a renewal lasts, in whole seconds."`
	RenewEvery time.Duration     `json:"renewEvery" doc:"The time between renewals. Default: a quarter of duration."`
	Abandon    int               `json:"abandon"    doc:"How many leases to stop renewing, highest number first, as if their holders had died."`
	After      time.Duration     `json:"after"      doc:"Abandon them this much later, while the next steps run. Default: at once."`
}

// Validate returns all that is wrong with the step.
func (s Spec) Validate() error {
	var problems []error
	check := func(what, value string, faults []string) {
		if len(faults) > 0 {
			problems = append(problems, fmt.Errorf("%s %q is not valid: %s", what, value, strings.Join(faults, "; ")))
		}
	}

	if s.Namespace == "" {
		problems = append(problems, errors.New("namespace is required"))
	} else {
		check("namespace", s.Namespace, validation.IsDNS1123Label(s.Namespace))
	}
	if s.Name != "" {
		check("name", s.Name, validation.IsDNS1123Subdomain(s.Name))
	}
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		check("label key", key, validation.IsQualifiedName(key))
		check("label value", s.Labels[key], validation.IsValidLabelValue(s.Labels[key]))
	}
	return errors.Join(append(problems, cmp.Or(s.validateCounts(), s.validateTimes()))...)
}

func (s Spec) validateCounts() error {
	hasHoldKeys := len(s.Labels) > 0 || s.Duration > 0 || s.RenewEvery > 0
	switch {
	case min(s.Count, s.Abandon) < 0 || min(s.Duration, s.RenewEvery, s.After) < 0:
		return errors.New("count, abandon, duration, renewEvery and after must not be negative")
	case s.Count == 0 && s.Abandon == 0:
		return errors.New("give count, to hold leases, or abandon, to stop renewing some")
	case s.Count > maxCount:
		return fmt.Errorf("count is %d, above the limit of %d", s.Count, maxCount)
	case s.Count > 0 && s.Abandon > s.Count:
		return fmt.Errorf("abandon is %d, but count is only %d", s.Abandon, s.Count)
	case s.Count == 0 && hasHoldKeys:
		return errors.New("labels, duration and renewEvery apply only to a step with a count")
	}
	return nil
}

func (s Spec) validateTimes() error {
	filled := s.withDefaults()
	switch {
	case s.After > 0 && s.Abandon == 0:
		return errors.New("after needs abandon")
	case s.Duration%time.Second != 0 || s.Duration.Seconds() > math.MaxInt32:
		return fmt.Errorf("duration is %s, but a lease holds a whole number of seconds, of 32 bits", s.Duration)
	case filled.RenewEvery >= filled.Duration:
		return fmt.Errorf("renewEvery (%s) must be shorter than duration (%s)", s.RenewEvery, filled.Duration)
	}
	return nil
}

// String describes the step, for progress lines and reports.
func (s Spec) String() string {
	s = s.withDefaults()
	var parts []string
	if s.Count > 0 {
		parts = append(parts, fmt.Sprintf("hold %d", s.Count))
	}
	if s.Abandon > 0 {
		parts = append(parts, fmt.Sprintf("abandon %d", s.Abandon))
	}
	return fmt.Sprintf("%s of leases %s/%s-*", strings.Join(parts, " and "), s.Namespace, s.Name)
}

func (s Spec) withDefaults() Spec {
	s.Name = cmp.Or(s.Name, defaultName)
	s.Duration = cmp.Or(s.Duration, defaultDuration)
	s.RenewEvery = cmp.Or(s.RenewEvery, s.Duration/4)
	return s
}
