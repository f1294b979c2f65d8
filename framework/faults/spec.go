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
	Force        bool               `json:"force,omitempty"        doc:"deletePods, deleteLeaseHolder: give the pods no grace period. drainNodes, taintNodes, stopNodes, addNodes, removeNodes: go ahead even if other people's pods are lost for good."`
	Taint        string             `json:"taint,omitempty"        doc:"taintNodes: KEY=VALUE:EFFECT or KEY:EFFECT. Default: plimsoll.dev/fault:NoSchedule."`
	Labels       map[string]string  `json:"labels,omitempty"       doc:"addNodes: labels of the new nodes, beside the usual ones."`
	Component    clusters.Component `json:"component,omitempty"    doc:"stopComponent: apiserver, controller-manager or scheduler."`
	Timeout      time.Duration      `json:"timeout,omitempty" default:"5m" doc:"drainNodes: how long disruption budgets may hold the evictions up."`

	Process     string `json:"process,omitempty" doc:"killProcess, pauseProcess, apiTraffic: the name that a process step gave. Required."`
	Replica     *int   `json:"replica,omitempty" doc:"One replica of the process, counted from 0. With neither replica nor lease, all of them."`
	Lease       string `json:"lease,omitempty" doc:"The replica that holds this Lease, as NAMESPACE/NAME."`
	AfterWrites int    `json:"afterWrites,omitempty" doc:"killProcess: kill the process once the server has accepted this many more of its writes, before the last reply reaches it. The next steps run meanwhile. Leases and Events do not count."`
	After       *Match `json:"after,omitempty" doc:"killProcess: as afterWrites, but at the write that this picks."`

	Match      *Match        `json:"match,omitempty" doc:"apiTraffic: disturb only these requests, or only this resource's watches. With nth, the next steps run meanwhile."`
	Delay      time.Duration `json:"delay,omitempty" doc:"apiTraffic: hold each request back this long."`
	FailRate   float64       `json:"failRate,omitempty" doc:"apiTraffic: the share of requests to fail, above 0 and at most 1."`
	Code       int           `json:"code,omitempty" default:"503" doc:"apiTraffic: the HTTP status of those failures, or of lost replies, which by default have 504. With match, it needs no failRate."`
	LoseReply  bool          `json:"loseReply,omitempty" doc:"apiTraffic: let the server take each write, and answer the process with an error. failRate is then the share of the writes."`
	CutWatches bool          `json:"cutWatches,omitempty" doc:"apiTraffic: break the watches that are open."`
	WatchDelay time.Duration `json:"watchDelay,omitempty" doc:"apiTraffic: deliver watch events this late, so that the process's cache is stale."`

	// Duration and Background are for the caller of Apply and Undo to honour.
	Duration   time.Duration `json:"duration,omitempty"   doc:"Undo the fault after this long. The step lasts that long too. Default: it stays until the run ends."`
	Background bool          `json:"background,omitempty" doc:"Go on with the next steps while the duration passes."`
}

// Blocks reports whether the steps after the fault wait until it has been undone.
// They cannot if the fault waits for a request, since those steps cause the request.
func (s Spec) Blocks() bool { return s.Duration > 0 && !s.Background && !s.Waits() }

// DeletesPods reports whether the fault only deletes pods, and so has nothing to undo.
func (s Spec) DeletesPods() bool { return s.Type == DeletePods || s.Type == DeleteLeaseHolder }

// StopsAPIServer reports whether the fault takes the API server down.
func (s Spec) StopsAPIServer() bool {
	component, _ := s.component() // empty for any other type
	return component == clusters.APIServer
}

// Validate returns all that is wrong with the spec.
func (s Spec) Validate() error {
	behavior, err := behaviorOf(s.Type)
	if err != nil {
		return err
	}
	takes := func(key string) bool { return slices.Contains(behavior.keys, key) }
	var problems []error
	for _, key := range s.keysSet() {
		if !takes(key) {
			problems = append(problems, fmt.Errorf("%s takes no %s", s.Type, key))
		}
	}
	if s.Duration < 0 {
		problems = append(problems, errors.New("duration must not be negative"))
	}
	if min(s.Timeout, s.Delay, s.WatchDelay) < 0 || s.AfterWrites < 0 {
		problems = append(problems, errors.New("timeout, afterWrites, delay and watchDelay must not be negative"))
	}
	if takes("process") {
		problems = append(problems, s.validateProcess())
	}
	if takes("selector") {
		problems = append(problems, s.validateChoice())
	}
	if takes("namespace") {
		problems = append(problems, s.validateNamespaces())
	}
	return errors.Join(append(problems, s.validateOwnKeys())...)
}

// validateOwnKeys checks the keys that only one type takes.
func (s Spec) validateOwnKeys() (err error) {
	switch s.Type {
	case TaintNodes:
		_, err = s.taint()
	case StopComponent:
		_, err = s.component()
	case AddNodes:
		err = s.validateAddition()
	case KillProcess:
		err = s.validateKill()
	case APITraffic:
		err = s.validateTraffic()
	default:
	}
	return err
}

func (s Spec) keysSet() []string {
	set := map[string]bool{
		"count": s.Count != 0, "fraction": s.Fraction != 0, "selector": s.selector() != "", "name": s.Name != "",
		"namespace": s.Namespace != "", "podNamespace": s.PodNamespace != "", "force": s.Force,
		"taint": s.Taint != "", "labels": len(s.Labels) > 0, "component": s.Component != "", "timeout": s.Timeout != 0,
		"process": s.Process != "", "replica": s.Replica != nil, "lease": s.Lease != "", "afterWrites": s.AfterWrites != 0,
		"delay": s.Delay != 0, "failRate": s.FailRate != 0, "code": s.Code != 0,
		"cutWatches": s.CutWatches, "watchDelay": s.WatchDelay != 0,
		"match": s.Match != nil, "after": s.After != nil, "loseReply": s.LoseReply,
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
	case !isShare(s.Fraction):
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

// isShare is false for NaN.
func isShare(x float64) bool { return x >= 0 && x <= 1 }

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
	if s.Match != nil {
		words = append(words, "at", s.Match.String())
	}
	if s.After != nil {
		words = append(words, "after", s.After.String())
	}
	if s.Duration > 0 {
		words = append(words, "for", s.Duration.String())
	}
	return joinWords(words)
}
