package prometheus

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/framework/clusters/endpoint"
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
	if err := yaml.Unmarshal(object, &typed); err != nil || !slices.Contains([]string{"ServiceMonitor", "PodMonitor", "PrometheusRule"}, typed.Kind) {
		return Monitor{}, cmp.Or(err, ErrNoMonitor)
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
	for _, e := range slices.Concat(m.spec.Endpoints, m.spec.PodMetricsEndpoints) {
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
				slices.ContainsFunc(slices.Concat(m.spec.Endpoints, m.spec.PodMetricsEndpoints), func(e monitorEndpoint) bool { return e.Port == a.port })
		})
		if !monitored && regexp.MustCompile(a.words).MatchString(asked) {
			spec := monitorSpec{JobLabel: "k8s-app", PodMetricsEndpoints: []monitorEndpoint{{Port: a.port}}}
			spec.NamespaceSelector.MatchNames = []string{metav1.NamespaceSystem}
			monitors = append(monitors, Monitor{name: a.name, namespace: "monitoring", spec: spec, selector: labels.SelectorFromSet(set)})
		}
	}
	return monitors
}

func (m Monitor) jobs(client *endpoint.Client) (jobs []job) {
	convert := func(all []monitorRelabeling) (converted []relabeling) {
		for _, r := range all {
			r.Action = strings.ToLower(r.Action)
			converted = append(converted, relabeling(r))
		}
		return converted
	}
	for i, e := range slices.Concat(m.spec.Endpoints, m.spec.PodMetricsEndpoints) {
		jobs = append(jobs, job{
			honorLabels: e.HonorLabels, relabelings: convert(e.Relabelings), metricRelabelings: convert(e.MetricRelabelings),
			discover: func(ctx context.Context) (targets []target, err error) {
				for _, namespace := range m.namespaces() {
					find := m.podTargets
					if i < len(m.spec.Endpoints) {
						find = m.serviceTargets
					}
					found, failure := find(ctx, client, namespace, e)
					targets, err = append(targets, found...), cmp.Or(err, failure)
				}
				return targets, err
			},
		})
	}
	return jobs
}

func (m Monitor) namespaces() []string {
	if m.spec.NamespaceSelector.Any {
		return []string{metav1.NamespaceAll}
	} else if names := m.spec.NamespaceSelector.MatchNames; len(names) > 0 {
		return names
	}
	return []string{m.namespace}
}

func (m Monitor) serviceTargets(ctx context.Context, client *endpoint.Client, namespace string, e monitorEndpoint) (targets []target, _ error) {
	services, err := client.Core.Services(namespace).List(ctx, metav1.ListOptions{ResourceVersion: "0", LabelSelector: m.selector.String()})
	if err != nil {
		return nil, err
	}
	for _, service := range services.Items {
		port := e.TargetPort
		if at := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return e.Port != "" && p.Name == e.Port }); at >= 0 {
			port = &service.Spec.Ports[at].TargetPort
		}
		if port == nil || len(service.Spec.Selector) == 0 {
			continue
		}
		pods := m
		pods.selector = labels.SelectorFromSet(service.Spec.Selector)
		found, err := pods.podTargets(ctx, client, service.Namespace, monitorEndpoint{Port: port.String(), Path: e.Path, Scheme: e.Scheme, Params: e.Params})
		if err != nil {
			return nil, err
		}
		for _, t := range found {
			t.instance = service.Name + "." + t.instance
			t.labels["job"], t.labels["service"], t.labels["endpoint"] = cmp.Or(service.Labels[m.spec.JobLabel], service.Name), service.Name, cmp.Or(e.Port, port.String())
			describe(t.labels, "service", service.ObjectMeta, m.spec.TargetLabels)
			targets = append(targets, t)
		}
	}
	return targets, nil
}

func (m Monitor) podTargets(ctx context.Context, client *endpoint.Client, namespace string, e monitorEndpoint) (targets []target, _ error) {
	pods, err := client.Core.Pods(namespace).List(ctx, metav1.ListOptions{ResourceVersion: "0", LabelSelector: m.selector.String(), FieldSelector: "status.phase=Running"})
	if err != nil {
		return nil, err
	}
	port, path, real := e.Port, cmp.Or(e.Path, metricsPath), map[string]bool{}
	if port == "" {
		port = cmp.Or(e.PortNumber, e.TargetPort).String()
	}
	if len(e.Params) > 0 {
		path += "?" + e.Params.Encode()
	}
	for i := range pods.Items {
		pod := &pods.Items[i]
		number := endpoint.PortOf(pod, port)
		if number == 0 || pod.DeletionTimestamp != nil || !onRealNode(ctx, client, pod.Spec.NodeName, real) {
			continue
		}
		t := target{instance: fmt.Sprintf("%s.%s:%d", pod.Name, pod.Namespace, number), labels: map[string]string{
			"job": cmp.Or(pod.Labels[m.spec.JobLabel], m.namespace+"/"+m.name), "namespace": pod.Namespace, "pod": pod.Name, "endpoint": port,
			"__meta_kubernetes_namespace": pod.Namespace, "__meta_kubernetes_pod_node_name": pod.Spec.NodeName, "__meta_kubernetes_pod_ip": pod.Status.PodIP,
			"__meta_kubernetes_pod_phase": string(pod.Status.Phase), "__meta_kubernetes_pod_uid": string(pod.UID),
		}, get: client.Pod(pod, strings.EqualFold(e.Scheme, "https"), number), path: path, born: pod.CreationTimestamp.Time}
		for _, container := range pod.Spec.Containers {
			if at := slices.IndexFunc(container.Ports, func(p corev1.ContainerPort) bool { return int(p.ContainerPort) == number }); at >= 0 {
				t.labels["container"], t.labels["__meta_kubernetes_pod_container_name"] = container.Name, container.Name
				t.labels["__meta_kubernetes_pod_container_port_name"] = container.Ports[at].Name
			}
		}
		describe(t.labels, "pod", pod.ObjectMeta, m.spec.PodTargetLabels)
		targets = append(targets, t)
	}
	return targets, nil
}

var notInLabelName = regexp.MustCompile(`[^a-zA-Z0-9_]`)

// describe adds the labels that Prometheus' own discovery gives an object, and those of its own that a monitor carries over.
func describe(to map[string]string, kind string, object metav1.ObjectMeta, carried []string) {
	prefix := "__meta_kubernetes_" + kind
	to[prefix+"_name"] = object.Name
	for key, value := range object.Annotations {
		to[prefix+"_annotation_"+notInLabelName.ReplaceAllString(key, "_")] = value
	}
	for key, value := range object.Labels {
		name := notInLabelName.ReplaceAllString(key, "_")
		if to[prefix+"_label_"+name], to[prefix+"_labelpresent_"+name] = value, "true"; slices.Contains(carried, key) {
			to[name] = value
		}
	}
}
