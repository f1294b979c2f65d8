package workloads

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

// Node is what decides whether a node gets a DaemonSet's pod.
type Node struct {
	labels map[string]string
	taints []corev1.Taint
}

// NodeView is the view to watch nodes with for a [Placement].
var NodeView = framework.NewView(func(n *corev1.Node) Node {
	return Node{labels: maps.Clone(n.Labels), taints: slices.Clone(n.Spec.Taints)}
}, "metadata.labels", "spec.taints")

// keepsPlacement reports whether a node event, such as a heartbeat, can change no placement.
func keepsPlacement(e fold.Change[Node]) bool {
	return e.Old != nil && e.New != nil && maps.Equal(e.Old.Value.labels, e.New.Value.labels) &&
		slices.EqualFunc(e.Old.Value.taints, e.New.Value.taints, func(a, b corev1.Taint) bool {
			return a.Key == b.Key && a.Value == b.Value && a.Effect == b.Effect
		})
}

// Fit is what the DaemonSet controller does about a node.
type Fit uint8

// The fits.
const (
	// noSuchNode is a node that does not exist.
	noSuchNode Fit = iota
	// evicts is a node that loses its pod.
	evicts
	// keeps is a node that gets no pod, but keeps one that it has.
	keeps
	// Desired is a node that must have a pod.
	Desired
)

// Placement is the rule by which a DaemonSet picks its nodes.
type Placement struct {
	nodeName    string
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
}

// NewPlacement reads a pod template, and adds the tolerations that the controller adds.
func NewPlacement(template *corev1.PodSpec) *Placement {
	rules := corev1.PodSpec{NodeSelector: template.NodeSelector, Affinity: template.Affinity, Tolerations: template.Tolerations}
	pod := &corev1.Pod{Spec: *rules.DeepCopy()}
	p := &Placement{nodeName: template.NodeName, affinity: nodeaffinity.GetRequiredNodeAffinity(pod), tolerations: pod.Spec.Tolerations}
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			p.tolerations = append(p.tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect})
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule,
		corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if template.HostNetwork {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return p
}

// Fit judges a node, which may be nil.
func (p *Placement) Fit(node *framework.Object[Node]) Fit {
	if node == nil {
		return noSuchNode
	}
	if p.nodeName != "" && p.nodeName != node.Name {
		return evicts
	}
	// The error names a term that cannot be parsed. Such a term matches nothing, here as in the controller.
	matches, _ := p.affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Value.labels}})
	if !matches {
		return evicts
	}
	fit := Desired
	for i := range node.Value.taints {
		taint := &node.Value.taints[i]
		switch {
		case slices.ContainsFunc(p.tolerations, func(t corev1.Toleration) bool { return tolerates(t, taint) }):
		case taint.Effect == corev1.TaintEffectNoExecute:
			return evicts
		case taint.Effect == corev1.TaintEffectNoSchedule:
			fit = keeps
		}
	}
	return fit
}

// tolerates stands in for the libraries' own function, whose signature differs between their versions.
func tolerates(t corev1.Toleration, taint *corev1.Taint) bool {
	effectMatches := t.Effect == "" || t.Effect == taint.Effect
	keyMatches := t.Key == "" || t.Key == taint.Key
	if !effectMatches || !keyMatches {
		return false
	}
	switch t.Operator {
	case corev1.TolerationOpExists:
		return true
	case "Lt":
		return isLess(taint.Value, t.Value)
	case "Gt":
		return isLess(t.Value, taint.Value)
	}
	return t.Value == taint.Value
}

// isLess is false unless both texts are numbers.
func isLess(a, b string) bool {
	x, aIsNumber := decimal(a)
	y, bIsNumber := decimal(b)
	return aIsNumber && bIsNumber && x < y
}

// decimal takes a number only as it would be printed.
func decimal(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil && strconv.FormatInt(n, 10) == text
}
