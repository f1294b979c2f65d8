package prometheus

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/endpoint"
	"github.com/plimsoll/plimsoll/framework/processes"
)

const metricsPath = "/metrics"

// The labels of the control plane's, the kubelets' and the add-ons' targets are those that ClusterLoader2 gives them.
const masterJob, apiServerEndpoint = "master", "apiserver"

var ofKubelets = regexp.MustCompile(`kubelet|cadvisor|\b(container|machine|dra|volume_manager|storage_operation|csi_operations)_`)

// ownJob is the job under which ClusterLoader2's Prometheus scrapes itself.
const ownJob = "prometheus-k8s"

func jobsFor(config Config, client *endpoint.Client, server string) []job {
	jobs := []job{fixed(controlPlane(config.Cluster, client)), {discover: processTargets(config.Processes, client)}}
	asked := strings.Join(config.Queries, " ")
	for _, r := range rulesFor(config) {
		asked += " " + r.Expr
	}
	if ofKubelets.MatchString(asked) {
		jobs = append(jobs, job{discover: kubelets(client, metricsPath)}, job{discover: kubelets(client, "/metrics/cadvisor"), honorLabels: true})
	}
	if strings.Contains(asked, ownJob) {
		jobs = append(jobs, fixed([]target{itself(server)}))
	}
	for _, m := range append(addOns(asked, config.Monitors), config.Monitors...) {
		jobs = append(jobs, m.jobs(client)...)
	}
	return jobs
}

func fixed(targets []target) job {
	return job{discover: func(context.Context) ([]target, error) { return targets, nil }}
}

func itself(server string) target {
	get := func(ctx context.Context, path, accept string) (endpoint.Body, error) {
		return endpoint.Open(ctx, http.DefaultClient, server+path, "", accept)
	}
	labels := map[string]string{"job": ownJob, "service": ownJob, "namespace": "monitoring", "endpoint": "web"}
	return target{instance: ownJob, labels: labels, get: get, path: metricsPath}
}

func controlPlane(cluster clusters.Cluster, client *endpoint.Client) (targets []target) {
	endpoints := map[clusters.Component]string{clusters.APIServer: apiServerEndpoint}
	if _, ok := cluster.(clusters.ComponentReader); ok {
		endpoints[clusters.Scheduler] = "kube-scheduler"
		endpoints[clusters.ControllerManager] = "kube-controller-manager"
		endpoints[clusters.Etcd] = "etcd-2379"
	}
	for component, name := range endpoints {
		labels := map[string]string{"job": masterJob, "service": masterJob, "namespace": "monitoring", "endpoint": name}
		targets = append(targets, target{instance: string(component), labels: labels, get: client.Component(component), path: metricsPath})
	}
	return targets
}

func processTargets(set *processes.Set, client *endpoint.Client) func(context.Context) ([]target, error) {
	return func(context.Context) (targets []target, _ error) {
		for _, name := range set.Names() {
			for _, run := range set.Runs(name) {
				for port, number := range run.Ports {
					instance := fmt.Sprintf("%s-%d:%s", name, run.Replica, port)
					targets = append(targets, target{
						instance: instance, labels: map[string]string{"job": name, "endpoint": port},
						get: client.Loopback(number, set.Token()), path: metricsPath, born: time.Now(),
					})
				}
			}
		}
		return targets, nil
	}
}

func kubelets(client *endpoint.Client, path string) func(context.Context) ([]target, error) {
	return func(ctx context.Context) (targets []target, _ error) {
		nodes, err := client.Core.Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0", LabelSelector: "!plimsoll.dev/simulated"})
		if err != nil {
			return nil, err
		}
		for i := range nodes.Items {
			if node := &nodes.Items[i]; !endpoint.Simulated(node) {
				labels := map[string]string{
					"job": "kubelet", "service": "kubelet", "namespace": metav1.NamespaceSystem,
					"endpoint": "https-metrics", "node": node.Name, "metrics_path": path,
				}
				targets = append(targets, target{instance: node.Name, labels: labels, get: client.Node(node.Name), path: path})
			}
		}
		return targets, nil
	}
}

// onRealNode remembers its answers in known.
func onRealNode(ctx context.Context, client *endpoint.Client, node string, known map[string]bool) bool {
	if _, asked := known[node]; !asked {
		known[node] = !errors.Is(endpoint.Reachable(ctx, client.Core, node), endpoint.ErrSimulated)
	}
	return known[node]
}
