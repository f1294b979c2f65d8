package kind

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

const (
	imageVariable  = "PLIMSOLL_KIND_IMAGE"
	configVariable = "PLIMSOLL_KIND_CONFIG"

	configAPIVersion  = "kind.x-k8s.io/v1alpha4"
	defaultWorkers    = 2
	defaultZones      = 3
	maxWorkers        = 100
	maxSimulatedNodes = 20000
	maxPodsPerNode    = 4000
	// widePodSubnet has 32,768 ranges of /24, where kind's default has 256.
	widePodSubnet = "10.128.0.0/9"
)

func validate(spec clusters.Spec) error {
	var errs []error
	if spec.Nodes < 0 || spec.Nodes > maxWorkers {
		errs = append(errs, fmt.Errorf("nodes is %d, but on kind each is a container, from 1 to %d: for more, use simulatedNodes",
			spec.Nodes, maxWorkers))
	}
	if min(spec.SimulatedNodes, spec.Zones) < 0 || max(spec.SimulatedNodes, spec.Zones) > maxSimulatedNodes {
		errs = append(errs, fmt.Errorf("simulatedNodes (%d) and zones (%d) must be between 0 and %d",
			spec.SimulatedNodes, spec.Zones, maxSimulatedNodes))
	}
	if spec.PodsPerNode < 0 || spec.PodsPerNode > maxPodsPerNode {
		errs = append(errs, fmt.Errorf("podsPerNode is %d, but must be between 0 and %d", spec.PodsPerNode, maxPodsPerNode))
	}
	if spec.ControllerQPS < 0 || min(spec.PodStartupDelay, spec.PodTerminationDelay, spec.JobDuration) < 0 {
		errs = append(errs, errors.New("controllerQPS, podStartupDelay, podTerminationDelay and jobDuration may not be negative"))
	}
	if spec.NodeGracePeriod != 0 && spec.NodeGracePeriod < time.Second {
		errs = append(errs, fmt.Errorf("nodeGracePeriod is %s, but a node's lease lasts at least 1s", spec.NodeGracePeriod))
	}
	if v := spec.KubernetesVersion; v != "" && !regexp.MustCompile(`^v?1\.\d+(\.\d+)?$`).MatchString(v) {
		errs = append(errs, fmt.Errorf("kubernetesVersion is %q, not a version such as 1.34 or 1.34.3", v))
	}
	for _, image := range spec.Images {
		if !isArchive(image) {
			errs = append(errs, checkImageName(image))
		}
	}
	return errors.Join(errs...)
}

// kindConfig turns a spec into kind's configuration. What the spec sets wins over the user's file.
func kindConfig(spec clusters.Spec) (*v1alpha4.Cluster, error) {
	config := &v1alpha4.Cluster{TypeMeta: v1alpha4.TypeMeta{Kind: "Cluster", APIVersion: configAPIVersion}}
	if path := cmp.Or(spec.KindConfig, os.Getenv(configVariable)); path != "" {
		var err error
		config, err = readConfig(path)
		if err != nil {
			return nil, err
		}
	}
	config.Nodes = withWorkers(config.Nodes, spec.Nodes)
	workers := 0
	for i := range config.Nodes {
		node := &config.Nodes[i]
		node.Image = cmp.Or(spec.NodeImage, node.Image, os.Getenv(imageVariable), officialImage(spec.KubernetesVersion))
		if err := checkImageName(node.Image); err != nil {
			return nil, fmt.Errorf("node image: %w", err)
		}
		if node.Role != v1alpha4.WorkerRole {
			continue
		}
		if node.Labels == nil {
			node.Labels = map[string]string{}
		}
		if spec.Zones > 0 || node.Labels[corev1.LabelTopologyZone] == "" {
			node.Labels[corev1.LabelTopologyZone] = "zone-" + strconv.Itoa(workers%cmp.Or(spec.Zones, defaultZones))
		}
		workers++
	}
	network := &config.Networking
	usesDefaultSubnet := network.PodSubnet == "" && cmp.Or(network.IPFamily, v1alpha4.IPv4Family) == v1alpha4.IPv4Family
	rangesInDefaultSubnet := 1 << (nodeMask(spec) - 16)
	if usesDefaultSubnet && len(config.Nodes)+spec.SimulatedNodes+spec.GroupedNodes() > rangesInDefaultSubnet {
		network.PodSubnet = widePodSubnet
	}
	config.FeatureGates = merged(config.FeatureGates, spec.FeatureGates)
	config.RuntimeConfig = merged(config.RuntimeConfig, spec.RuntimeConfig)
	patches, err := tuning(spec)
	config.KubeadmConfigPatches = append(config.KubeadmConfigPatches, patches...)
	return config, err
}

func merged[V any](base, over map[string]V) map[string]V {
	if base == nil {
		return maps.Clone(over)
	}
	maps.Copy(base, over)
	return base
}

func readConfig(path string) (*v1alpha4.Cluster, error) {
	data, err := userfile.Read(path)
	if err != nil {
		return nil, err
	}
	config := &v1alpha4.Cluster{}
	if err := userfile.Decode(path, data, config); err != nil {
		return nil, err
	}
	if config.Kind != "Cluster" || config.APIVersion != configAPIVersion {
		return nil, fmt.Errorf("%s: a kind configuration needs `kind: Cluster` and `apiVersion: %s`", path, configAPIVersion)
	}
	for i := range config.Nodes {
		node := &config.Nodes[i]
		node.Role = cmp.Or(node.Role, v1alpha4.ControlPlaneRole)
		if node.Role != v1alpha4.ControlPlaneRole && node.Role != v1alpha4.WorkerRole {
			return nil, fmt.Errorf("%s: node %d has the role %q, not control-plane or worker", path, i+1, node.Role)
		}
		for j, port := range node.ExtraPortMappings { // as kind's own reader does
			node.ExtraPortMappings[j].Protocol = v1alpha4.PortMappingProtocol(strings.ToUpper(string(port.Protocol)))
		}
	}
	return config, nil
}

// withWorkers adds or drops workers to reach count. With a count of zero, listed nodes stay as they are.
func withWorkers(listed []v1alpha4.Node, count int) []v1alpha4.Node {
	var nodes, workers []v1alpha4.Node
	for _, node := range listed {
		if node.Role == v1alpha4.WorkerRole {
			workers = append(workers, node)
		} else {
			nodes = append(nodes, node)
		}
	}
	if len(nodes) == 0 {
		nodes = []v1alpha4.Node{{Role: v1alpha4.ControlPlaneRole}}
	}
	if count == 0 && len(listed) > 0 {
		return append(nodes, workers...)
	}
	count = cmp.Or(count, defaultWorkers)
	model := v1alpha4.Node{Role: v1alpha4.WorkerRole, Image: nodes[0].Image}
	if len(workers) > 0 {
		model = workers[len(workers)-1]
		model.ExtraPortMappings = nil // a host port can be had once
	}
	for len(workers) < count {
		workers = append(workers, *model.DeepCopy())
	}
	return append(nodes, workers[:count]...)
}

// nodeMask is the prefix length of a node's pod range, in which three addresses are not for pods.
func nodeMask(spec clusters.Spec) int { return min(24, 32-bits.Len(uint(spec.PodsPerNode+2))) }

// tuning returns kubeadm patches. With no apiVersion and extraArgs as a map,
// kind merges them into whichever version of kubeadm's format the node image takes.
func tuning(spec clusters.Spec) ([]string, error) {
	type component struct {
		ExtraArgs map[string]string `json:"extraArgs"`
	}
	type patch struct {
		Kind              string     `json:"kind"`
		ControllerManager *component `json:"controllerManager,omitempty"`
		Scheduler         *component `json:"scheduler,omitempty"`
		MaxPods           int        `json:"maxPods,omitempty"`
		LeaseSeconds      int        `json:"nodeLeaseDurationSeconds,omitempty"`
	}
	control, kubelet := patch{Kind: "ClusterConfiguration"}, patch{Kind: "KubeletConfiguration", MaxPods: spec.PodsPerNode}
	manager := map[string]string{}
	if qps := spec.ControllerQPS; qps > 0 {
		manager["kube-api-qps"], manager["kube-api-burst"] = strconv.Itoa(qps), strconv.Itoa(2*qps)
		control.Scheduler = &component{map[string]string{"kube-api-qps": strconv.Itoa(qps), "kube-api-burst": strconv.Itoa(2 * qps)}}
	}
	if mask := nodeMask(spec); mask != 24 {
		manager["node-cidr-mask-size-ipv4"] = strconv.Itoa(mask)
	}
	if grace := spec.NodeGracePeriod; grace > 0 {
		manager["node-monitor-grace-period"] = grace.String()
		manager["node-monitor-period"] = min(grace/8, 5*time.Second).String()
		// A kubelet renews four times a lease, so several renewals fit in the grace period.
		kubelet.LeaseSeconds = int(min(grace, 40*time.Second).Seconds())
	}
	if len(manager) > 0 {
		control.ControllerManager = &component{manager}
	}
	var texts []string
	for _, p := range slices.DeleteFunc([]patch{control, kubelet}, func(p patch) bool { return p == patch{Kind: p.Kind} }) {
		text, err := yaml.Marshal(p)
		if err != nil {
			return nil, err
		}
		texts = append(texts, string(text))
	}
	return texts, nil
}
