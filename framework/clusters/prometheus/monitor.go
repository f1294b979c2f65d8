package prometheus

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"
)

// ErrNoMonitor is the error of [ParseMonitor] for an object of another kind.
var ErrNoMonitor = errors.New("it is no ServiceMonitor, PodMonitor or PrometheusRule")

// Monitor is a ServiceMonitor, a PodMonitor or a PrometheusRule of the Prometheus operator's.
type Monitor struct {
	name, namespace string
	spec            monitorSpec
	selector        labels.Selector
	rules           []rule
}

type monitorSpec struct {
	JobLabel                      string
	TargetLabels, PodTargetLabels []string
	Selector                      metav1.LabelSelector
	NamespaceSelector             struct {
		Any        bool
		MatchNames []string
	}
	Endpoints, PodMetricsEndpoints []monitorEndpoint
	Groups                         []struct{ Rules []rule }
}

type monitorEndpoint struct {
	Port, Path, Scheme             string
	PortNumber, TargetPort         *intstr.IntOrString
	Params                         url.Values
	HonorLabels                    bool
	Relabelings, MetricRelabelings []monitorRelabeling
}

// monitorRelabeling is a relabeling as the operator spells it.
type monitorRelabeling struct {
	SourceLabels []string
	Separator    *string
	TargetLabel  string
	Regex        string
	Modulus      json.Number
	Replacement  *string
	Action       string
}

// ParseMonitor reads one object, as YAML or JSON.
func ParseMonitor(object []byte) (Monitor, error) {
	var typed metav1.TypeMeta
	if err := yaml.Unmarshal(object, &typed); err != nil {
		return Monitor{}, err
	}
	if !slices.Contains([]string{"ServiceMonitor", "PodMonitor", "PrometheusRule"}, typed.Kind) {
		return Monitor{}, ErrNoMonitor
	}
	var file struct {
		Metadata struct{ Name, Namespace string }
		Spec     monitorSpec
	}
	if err := yaml.Unmarshal(object, &file); err != nil {
		return Monitor{}, err
	}
	m := Monitor{name: file.Metadata.Name, namespace: cmp.Or(file.Metadata.Namespace, metav1.NamespaceDefault), spec: file.Spec}
	for _, group := range m.spec.Groups {
		m.rules = append(m.rules, slices.DeleteFunc(group.Rules, func(r rule) bool { return r.Record == "" })...) // alerts decide nothing
	}
	if typed.Kind == "ServiceMonitor" && len(m.spec.Endpoints) == 0 || typed.Kind == "PodMonitor" && len(m.spec.PodMetricsEndpoints) == 0 {
		return m, errors.New("it has no endpoints")
	}
	var err error
	m.selector, err = metav1.LabelSelectorAsSelector(&m.spec.Selector)
	for _, e := range m.endpoints() {
		if e.Port == "" && e.PortNumber == nil && e.TargetPort == nil {
			err = errors.Join(err, errors.New("an endpoint has no port"))
		}
		for _, r := range slices.Concat(e.Relabelings, e.MetricRelabelings) {
			_, bad := regexp.Compile(r.Regex)
			err = errors.Join(err, bad)
		}
	}
	return m, err
}

// addOns returns the monitors of the pods in kube-system that ClusterLoader2 knows, if they are asked for.
// It leaves out those that the user monitors too, as each sum would be doubled.
func addOns(asked string, own []Monitor) (monitors []Monitor) {
	for _, a := range []struct{ words, name, label, value, port string }{
		{"kube-?proxy", "kube-proxy", "k8s-app", "kube-proxy", "10249"},
		{"coredns|kube-dns", "kube-dns", "k8s-app", "kube-dns", "metrics"},
		{`\bcilium_`, "cilium-agent-pods", "k8s-app", "cilium", "prometheus"},
		{`\bcilium_operator_`, "cilium-operator-pods", "io.cilium/app", "operator", "prometheus"},
	} {
		set := labels.Set{a.label: a.value}
		monitored := slices.ContainsFunc(own, func(m Monitor) bool {
			return !m.selector.Empty() && m.selector.Matches(set) &&
				slices.ContainsFunc(m.endpoints(), func(e monitorEndpoint) bool { return e.Port == a.port })
		})
		if !monitored && regexp.MustCompile(a.words).MatchString(asked) {
			spec := monitorSpec{JobLabel: "k8s-app", PodMetricsEndpoints: []monitorEndpoint{{Port: a.port}}}
			spec.NamespaceSelector.MatchNames = []string{metav1.NamespaceSystem}
			monitors = append(monitors, Monitor{name: a.name, namespace: "monitoring", spec: spec, selector: labels.SelectorFromSet(set)})
		}
	}
	return monitors
}
