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
	"github.com/plimsoll/plimsoll/framework/internal/nodeinfo"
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
	DrainNodes        Type = "drainNodes"
	KillProcess       Type = "killProcess"
	PauseProcess      Type = "pauseProcess"
	APITraffic        Type = "apiTraffic"
)

const (
	defaultTaint  = "plimsoll.dev/fault:NoSchedule"
	maxAddedNodes = 10000
)

// Spec describes a fault. It is a scenario's `fault` step.
type Spec struct {
	Type Type `json:"type" doc:"stopNodes, cordonNodes, drainNodes, taintNodes, addNodes, removeNodes, deletePods, deleteLeaseHolder, stopComponent, killProcess, pauseProcess or apiTraffic."`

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
	Timeout      time.Duration      `json:"timeout,omitempty" default:"5m" doc:"drainNodes: how long disruption budgets may hold the evictions up."`

	Process     string `json:"process,omitempty" doc:"killProcess, pauseProcess, apiTraffic: the name that a process step gave. Required."`
	Replica     *int   `json:"replica,omitempty" doc:"One replica of the process, counted from 0. With neither replica nor lease, all of them."`
	Lease       string `json:"lease,omitempty" doc:"The replica that holds this Lease, as NAMESPACE/NAME."`
	AfterWrites int    `json:"afterWrites,omitempty" doc:"killProcess: the steps go on, and the kill comes when the server has taken this many more writes, before the process hears of the last. Leases and Events do not count."`

	Delay      time.Duration `json:"delay,omitempty" doc:"apiTraffic: hold each request back this long."`
	FailRate   float64       `json:"failRate,omitempty" doc:"apiTraffic: the share of requests to fail, above 0 and at most 1."`
	Code       int           `json:"code,omitempty" default:"503" doc:"apiTraffic: the HTTP status of those failures."`
	CutWatches bool          `json:"cutWatches,omitempty" doc:"apiTraffic: break the watches that are open."`
	WatchDelay time.Duration `json:"watchDelay,omitempty" doc:"apiTraffic: deliver watch events this late, so that the process's cache is stale."`

	// Duration and Background are for the caller of Apply and Undo to honour.
	Duration   time.Duration `json:"duration,omitempty"   doc:"Undo the fault after this long. The step lasts that long too. Default: it stays until the run ends."`
	Background bool          `json:"background,omitempty" doc:"Go on with the next steps while the duration passes."`
}

// Blocks reports whether what follows the fault waits until it has been undone.
// It cannot with AfterWrites, as what follows is what brings the writes about.
func (s Spec) Blocks() bool { return s.Duration > 0 && !s.Background && s.AfterWrites == 0 }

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
	if min(s.Timeout, s.Delay, s.WatchDelay) < 0 || s.AfterWrites < 0 {
		problems = append(problems, errors.New("timeout, afterWrites, delay and watchDelay must not be negative"))
	}
	if slices.Contains(kind.fields, "process") {
		problems = append(problems, s.validateProcess())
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
	case APITraffic:
		err = s.validateTraffic()
	default:
	}
	return errors.Join(append(problems, err)...)
}

func (s Spec) fieldsSet() []string {
	set := map[string]bool{
		"count": s.Count != 0, "fraction": s.Fraction != 0, "selector": s.selector() != "", "name": s.Name != "",
		"namespace": s.Namespace != "", "podNamespace": s.PodNamespace != "", "force": s.Force,
		"taint": s.Taint != "", "labels": len(s.Labels) > 0, "component": s.Component != "", "timeout": s.Timeout != 0,
		"process": s.Process != "", "replica": s.Replica != nil, "lease": s.Lease != "", "afterWrites": s.AfterWrites != 0,
		"delay": s.Delay != 0, "failRate": s.FailRate != 0, "code": s.Code != 0, "cutWatches": s.CutWatches, "watchDelay": s.WatchDelay != 0,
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
		if err := nodeinfo.Invalid("podNamespace", s.PodNamespace, validation.IsDNS1123Label); err != nil {
			return err
		}
	}
	return nodeinfo.Invalid("namespace", s.Namespace, validation.IsDNS1123Label)
}

func (s Spec) validateAddition() error {
	var err error
	if s.Count < 1 || s.Count > maxAddedNodes {
		err = fmt.Errorf("addNodes needs a count from 1 to %d", maxAddedNodes)
	}
	return errors.Join(err, nodeinfo.CheckLabels(s.Labels))
}

func (s Spec) taint() (corev1.Taint, error) {
	return nodeinfo.ParseTaint(cmp.Or(s.Taint, defaultTaint))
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
	words := []string{string(s.Type), string(s.Component), s.Name, s.Process}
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
