package clusters

import (
	"strings"
	"time"
)

// Spec asks for a cluster. It is an entry of a scenario's `clusters`.
// The tag `providers` lists the providers that take a setting. An existing cluster takes images, as it may be a kept kind cluster.
type Spec struct {
	Name              string `json:"name"              doc:"What steps and measurements call the cluster. Default: main."`
	Provider          string `json:"provider"          doc:"local, kind or existing. Default: local."`
	Nodes             int    `json:"nodes"             providers:"local,kind" doc:"Simulated nodes on local, real workers on kind."`
	KubernetesVersion string `json:"kubernetesVersion" providers:"local,kind" doc:"Such as 1.34. Default: the quickest to get."`
	Zones             int    `json:"zones"             providers:"local,kind" default:"3" doc:"How many zones the nodes are spread over."`
	PodsPerNode       int    `json:"podsPerNode"       providers:"local,kind" default:"110" doc:"The most pods that a node takes."`
	ControllerQPS     int    `json:"controllerQPS"     providers:"local,kind" default:"2000 on local, Kubernetes' own on kind" doc:"Request rate of the controller manager and the scheduler."`

	PodStartupDelay     time.Duration `json:"podStartupDelay" providers:"local,kind" doc:"How long a simulated pod takes from scheduled to Ready."`
	PodTerminationDelay time.Duration `json:"podTerminationDelay,omitempty" providers:"local,kind" doc:"How long a deleted simulated pod takes to exit. It is killed when its grace period ends."`
	JobDuration         time.Duration `json:"jobDuration"     providers:"local,kind" doc:"How long a simulated Job pod runs. Default: 1s, or what the argument of a sleep image says. Pods of a pause image never complete."`
	NodeGracePeriod     time.Duration `json:"nodeGracePeriod" providers:"local,kind" doc:"How long a silent node stays Ready. Default: Kubernetes' own."`

	FeatureGates  map[string]bool   `json:"featureGates,omitempty"  providers:"local,kind" doc:"local, kind: Kubernetes' feature gates to turn on or off."`
	RuntimeConfig map[string]string `json:"runtimeConfig,omitempty" providers:"local,kind" doc:"local, kind: APIs to turn on or off, such as resource.k8s.io/v1beta1: true."`
	NodeGroups    []NodeGroup       `json:"nodeGroups,omitempty"    providers:"local,kind" doc:"local, kind: groups of simulated nodes, beside nodes."`

	SimulatedNodes int      `json:"simulatedNodes" providers:"kind" doc:"kind: tainted simulated nodes beside the real ones."`
	NodeImage      string   `json:"nodeImage"      providers:"kind" doc:"kind: the node image. Default: kind's own."`
	KindConfig     string   `json:"kindConfig"     providers:"kind" doc:"kind: a kind configuration file to start from."`
	Images         []string `json:"images"         providers:"kind,existing" doc:"kind: local images, or image archives, to load into the nodes."`

	Kubeconfig string `json:"kubeconfig" providers:"existing" doc:"existing: the kubeconfig file."`
	Context    string `json:"context"    providers:"existing" doc:"existing: the kubeconfig context."`
	InCluster  bool   `json:"inCluster"  providers:"existing" doc:"existing: use the pod's service account."`
}

// NamesExisting reports whether the spec says how to reach a cluster that exists.
func (s Spec) NamesExisting() bool { return s.Kubeconfig != "" || s.Context != "" || s.InCluster }

// PodDelays lists the delays that the spec sets for simulated pods, as a report has them.
func (s Spec) PodDelays() string {
	var set []string
	add := func(key string, delay time.Duration) {
		if delay != 0 {
			set = append(set, key+"="+delay.String())
		}
	}
	add("podStartupDelay", s.PodStartupDelay)
	add("podTerminationDelay", s.PodTerminationDelay)
	add("jobDuration", s.JobDuration)
	return strings.Join(set, " ")
}

// NodeGroup is simulated nodes that differ from the rest.
type NodeGroup struct {
	Name     string            `json:"name"               doc:"The nodes are called NAME-0, NAME-1 and so on. Required."`
	Count    int               `json:"count"              doc:"How many nodes it has."`
	Labels   map[string]string `json:"labels,omitempty"   doc:"Their labels, beside the usual ones."`
	Taints   []string          `json:"taints,omitempty"   doc:"Each is KEY=VALUE:EFFECT or KEY:EFFECT."`
	Capacity map[string]string `json:"capacity,omitempty" doc:"Resources to add or replace, such as cpu: 8 or example.com/gpu: 4."`
	Devices  []Devices         `json:"devices,omitempty"  doc:"Devices that each node publishes for dynamic resource allocation."`
}

// Options are the settings of a provider that belong to the machine, not to a scenario.
type Options struct {
	// BinDir holds ready-made programs for simulated clusters and nodes.
	BinDir string
	// CacheDir holds fetched programs and the state of kept clusters.
	// Default: $PLIMSOLL_CACHE, else plimsoll in the user's cache folder.
	CacheDir string
	// KeepAs, if set, makes the cluster outlive this process under that name.
	KeepAs string
	// Pods is the most pods that the cluster will hold, if that is known. A local cluster that cannot fit in memory is refused.
	Pods int
	// LogDir gets the logs of a kind cluster that could not be created. Default: a new folder in CacheDir.
	LogDir string
	// Progress is told what is going on, a line at a time. It may be nil.
	Progress func(line string)
}
