package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll/plimsoll/framework/clusters/endpoint"
)

func (m Monitor) jobs(client *endpoint.Client) (jobs []job) {
	convert := func(all []monitorRelabeling) (converted []relabeling) {
		for _, r := range all {
			r.Action = strings.ToLower(r.Action)
			converted = append(converted, relabeling(r))
		}
		return converted
	}
	for i, e := range m.endpoints() {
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

func (m Monitor) endpoints() []monitorEndpoint {
	return slices.Concat(m.spec.Endpoints, m.spec.PodMetricsEndpoints)
}

func (m Monitor) namespaces() []string {
	if m.spec.NamespaceSelector.Any {
		return []string{metav1.NamespaceAll}
	} else if names := m.spec.NamespaceSelector.MatchNames; len(names) > 0 {
		return names
	}
	return []string{m.namespace}
}

func (m Monitor) serviceTargets(
	ctx context.Context, client *endpoint.Client, namespace string, e monitorEndpoint,
) (targets []target, _ error) {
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
		ofPods := monitorEndpoint{Port: port.String(), Path: e.Path, Scheme: e.Scheme, Params: e.Params}
		found, err := pods.podTargets(ctx, client, service.Namespace, ofPods)
		if err != nil {
			return nil, err
		}
		for _, t := range found {
			t.instance = service.Name + "." + t.instance
			t.labels["job"] = cmp.Or(service.Labels[m.spec.JobLabel], service.Name)
			t.labels["service"] = service.Name
			t.labels["endpoint"] = cmp.Or(e.Port, port.String())
			describe(t.labels, "service", service.ObjectMeta, m.spec.TargetLabels)
			targets = append(targets, t)
		}
	}
	return targets, nil
}

func (m Monitor) podTargets(
	ctx context.Context, client *endpoint.Client, namespace string, e monitorEndpoint,
) (targets []target, _ error) {
	running := metav1.ListOptions{ResourceVersion: "0", LabelSelector: m.selector.String(), FieldSelector: "status.phase=Running"}
	pods, err := client.Core.Pods(namespace).List(ctx, running)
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
		targets = append(targets, target{
			instance: fmt.Sprintf("%s.%s:%d", pod.Name, pod.Namespace, number),
			labels:   m.podLabels(pod, port, number),
			get:      client.Pod(pod, strings.EqualFold(e.Scheme, "https"), number),
			path:     path,
			born:     pod.CreationTimestamp.Time,
		})
	}
	return targets, nil
}

// podLabels are those of the target at one port of a pod. port is as the monitor names it.
func (m Monitor) podLabels(pod *corev1.Pod, port string, number int) map[string]string {
	all := map[string]string{
		"job":       cmp.Or(pod.Labels[m.spec.JobLabel], m.namespace+"/"+m.name),
		"namespace": pod.Namespace,
		"pod":       pod.Name,
		"endpoint":  port,

		"__meta_kubernetes_namespace":     pod.Namespace,
		"__meta_kubernetes_pod_node_name": pod.Spec.NodeName,
		"__meta_kubernetes_pod_ip":        pod.Status.PodIP,
		"__meta_kubernetes_pod_phase":     string(pod.Status.Phase),
		"__meta_kubernetes_pod_uid":       string(pod.UID),
	}
	for _, container := range pod.Spec.Containers {
		at := slices.IndexFunc(container.Ports, func(p corev1.ContainerPort) bool { return int(p.ContainerPort) == number })
		if at >= 0 {
			all["container"] = container.Name
			all["__meta_kubernetes_pod_container_name"] = container.Name
			all["__meta_kubernetes_pod_container_port_name"] = container.Ports[at].Name
		}
	}
	describe(all, "pod", pod.ObjectMeta, m.spec.PodTargetLabels)
	return all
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
		to[prefix+"_label_"+name] = value
		to[prefix+"_labelpresent_"+name] = "true"
		if slices.Contains(carried, key) {
			to[name] = value
		}
	}
}
