package faults

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

// Type names a kind of fault.
type Type string

// The kinds of fault.
const (
	StopNodes         Type = "stopNodes"
	CordonNodes       Type = "cordonNodes"
	TaintNodes        Type = "taintNodes"
	AddNodes          Type = "addNodes"
	RemoveNodes       Type = "removeNodes"
	DeletePods        Type = "deletePods"
	DeleteLeaseHolder Type = "deleteLeaseHolder"
	StopComponent     Type = "stopComponent"
)

const (
	defaultTaint  = "plimsoll.dev/fault:NoSchedule"
	maxAddedNodes = 10000
)

// Spec describes a fault. It is a scenario's `fault` step.
type Spec struct {
	Type Type `json:"type" doc:"stopNodes, cordonNodes, taintNodes, addNodes, removeNodes, deletePods, deleteLeaseHolder or stopComponent."`

	Count         int     `json:"count,omitempty"         doc:"How many nodes, pods or leases to take. With neither count nor fraction, all that the selector matches."`
	Fraction      float64 `json:"fraction,omitempty"      doc:"The share to take, above 0 and at most 1. It is rounded up."`
	Selector      string  `json:"selector,omitempty"      doc:"A label selector for the nodes, pods or leases to take from."`
	LabelSelector string  `json:"labelSelector,omitempty" doc:"Another name for selector."`
	Name          string  `json:"name,omitempty"          doc:"One node, pod or lease, in place of count, fraction and selector."`
	Namespace     string  `json:"namespace,omitempty"     doc:"deletePods, deleteLeaseHolder: where the pods or leases are. Required."`

	PodNamespace string             `json:"podNamespace,omitempty" doc:"deleteLeaseHolder: where the holder runs. Default: the lease's namespace."`
	Force        bool               `json:"force,omitempty"        doc:"deletePods, deleteLeaseHolder: give the pods no grace period."`
	Taint        string             `json:"taint,omitempty"        doc:"taintNodes: KEY=VALUE:EFFECT or KEY:EFFECT. Default: plimsoll.dev/fault:NoSchedule."`
	Labels       map[string]string  `json:"labels,omitempty"       doc:"addNodes: labels of the new nodes, beside the usual ones."`
	Component    clusters.Component `json:"component,omitempty"    doc:"stopComponent: apiserver, controller-manager or scheduler."`

	// Duration and Background are for the caller of Apply and Undo to honour.
	Duration   time.Duration `json:"duration,omitempty"   doc:"Undo the fault after this long. The step lasts that long too. Default: it stays until the run ends."`
	Background bool          `json:"background,omitempty" doc:"Go on with the next steps while the duration passes."`
}

// Validate returns all that is wrong with the spec.
func (s Spec) Validate() error {
	kind, err := kindOf(s.Type)
	if err != nil {
		return err
	}
	var problems []error
	for _, field := range s.fieldsSet() {
		if !slices.Contains(kind.fields, field) {
			problems = append(problems, fmt.Errorf("%s takes no %s", s.Type, field))
		}
	}
	if s.Duration < 0 {
		problems = append(problems, errors.New("duration must not be negative"))
	}
	if slices.Contains(kind.fields, "selector") {
		problems = append(problems, s.validateChoice())
	}
	if slices.Contains(kind.fields, "namespace") {
		problems = append(problems, s.validateNamespaces())
	}
	switch s.Type {
	case TaintNodes:
		_, err = s.taint()
	case StopComponent:
		_, err = s.component()
	case AddNodes:
		err = s.validateAddition()
	default:
	}
	return errors.Join(append(problems, err)...)
}

func (s Spec) fieldsSet() []string {
	set := map[string]bool{
		"count": s.Count != 0, "fraction": s.Fraction != 0, "selector": s.selector() != "", "name": s.Name != "",
		"namespace": s.Namespace != "", "podNamespace": s.PodNamespace != "", "force": s.Force,
		"taint": s.Taint != "", "labels": len(s.Labels) > 0, "component": s.Component != "",
	}
	maps.DeleteFunc(set, func(_ string, isSet bool) bool { return !isSet })
	return slices.Sorted(maps.Keys(set))
}

func (s Spec) selector() string { return strings.TrimSpace(cmp.Or(s.Selector, s.LabelSelector)) }

func (s Spec) validateChoice() error {
	some := s.Count != 0 || s.Fraction != 0 || s.selector() != ""
	switch {
	case s.Count < 0:
		return errors.New("count must not be negative")
	case !(s.Fraction >= 0 && s.Fraction <= 1): // also refuses NaN
		return fmt.Errorf("fraction is %v, but must be above 0 and at most 1", s.Fraction)
	case s.Count != 0 && s.Fraction != 0:
		return errors.New("give count or fraction, not both")
	case s.Selector != "" && s.LabelSelector != "":
		return errors.New("give selector or labelSelector, not both")
	case s.Name != "" && some:
		return errors.New("name leaves no room for count, fraction or selector")
	case s.Name == "" && !some:
		return fmt.Errorf("%s needs a count, fraction, selector or name", s.Type)
	}
	if _, err := labels.Parse(s.selector()); err != nil {
		return fmt.Errorf("selector %q: %w", s.selector(), err)
	}
	return nil
}

func (s Spec) validateNamespaces() error {
	if s.Namespace == "" {
		return fmt.Errorf("%s needs a namespace", s.Type)
	}
	if s.PodNamespace != "" {
		if err := invalid("podNamespace", s.PodNamespace, validation.IsDNS1123Label); err != nil {
			return err
		}
	}
	return invalid("namespace", s.Namespace, validation.IsDNS1123Label)
}

func (s Spec) validateAddition() error {
	var problems []error
	if s.Count < 1 || s.Count > maxAddedNodes {
		problems = append(problems, fmt.Errorf("addNodes needs a count from 1 to %d", maxAddedNodes))
	}
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		if strings.HasPrefix(key, "plimsoll.dev/") {
			problems = append(problems, fmt.Errorf("label key %q is reserved", key))
		}
		problems = append(problems, invalid("label key", key, validation.IsQualifiedName), invalid("label value", s.Labels[key], validation.IsValidLabelValue))
	}
	return errors.Join(problems...)
}

func invalid(what, value string, check func(string) []string) error {
	if reasons := check(value); len(reasons) > 0 {
		return fmt.Errorf("%s %q is not valid: %s", what, value, strings.Join(reasons, "; "))
	}
	return nil
}

func (s Spec) taint() (corev1.Taint, error) {
	pair, effect, _ := strings.Cut(cmp.Or(s.Taint, defaultTaint), ":")
	key, value, _ := strings.Cut(pair, "=")
	taint := corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
	switch taint.Effect {
	case corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute:
		return taint, errors.Join(invalid("taint key", key, validation.IsQualifiedName), invalid("taint value", value, validation.IsValidLabelValue))
	default:
		return taint, fmt.Errorf("taint %q must end in :NoSchedule, :PreferNoSchedule or :NoExecute", s.Taint)
	}
}

// component also takes the programs' own names, such as kube-apiserver, and camel case.
func (s Spec) component() (clusters.Component, error) {
	plain := func(c clusters.Component) string {
		return strings.TrimPrefix(strings.ToLower(strings.ReplaceAll(string(c), "-", "")), "kube")
	}
	for _, c := range []clusters.Component{clusters.APIServer, clusters.ControllerManager, clusters.Scheduler} {
		if plain(c) == plain(s.Component) {
			return c, nil
		}
	}
	return "", fmt.Errorf("component is %q, but must be apiserver, controller-manager or scheduler", s.Component)
}

// String describes the spec in a few words.
func (s Spec) String() string {
	words := []string{string(s.Type), string(s.Component), s.Name}
	if s.Count != 0 {
		words = append(words, fmt.Sprint(s.Count))
	}
	if s.Fraction != 0 {
		words = append(words, fmt.Sprintf("%.4g%%", 100*s.Fraction))
	}
	words = append(words, s.selector())
	if s.Duration > 0 {
		words = append(words, "for", s.Duration.String())
	}
	return strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " ")
}

// Supported returns an error if clusters of the named provider cannot have the fault.
func Supported(spec Spec, provider string) error {
	kind, err := kindOf(spec.Type)
	if err != nil {
		return err
	}
	if kind.needsMachines && provider == clusters.Existing {
		return fmt.Errorf("%s needs a cluster that Plimsoll made, local or kind, not an existing one", spec.Type)
	}
	return nil
}
