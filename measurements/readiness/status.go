package readiness

import (
	"strings"
	"time"
)

// State is how a cluster answers.
type State string

// The states. All but Ready are failures, and passing from one failure to another is no transition.
const (
	// Ready means that the server answered "ok".
	Ready State = "ready"
	// NotReady means that it gave any other answer.
	NotReady State = "not_ready"
	// Offline means that no answer came in time.
	Offline State = "offline"
	// Unauthorised means 401 or 403, a certificate that is not trusted, or a kubeconfig that cannot be used.
	Unauthorised State = "unauthorised"
)

// Status is what is known of one cluster after a probe.
type Status struct {
	Cluster string
	// State is the cluster's state under the thresholds.
	State State
	// Probed is what the last probe alone found. Message, FailedChecks and Latency belong to that probe.
	Probed       State
	Message      string
	FailedChecks []string
	Latency      time.Duration
	// ProbeTime moves with every probe, and TransitionTime only when State enters or leaves Ready.
	ProbeTime, TransitionTime time.Time
	// Zones and Regions are the sorted topology labels of the nodes. They are kept while no node can be read.
	Zones, Regions []string
	// Nodes and ReadyNodes are as last read.
	Nodes, ReadyNodes int
}

// probe is the result of one request. It is recorded, so its fields keep their names.
type probe struct {
	State        State
	Message      string   `json:",omitempty"`
	FailedChecks []string `json:",omitempty"`
	Began, Ended time.Time
	// Nodes is set for a cluster from outside the run.
	Nodes *topology `json:",omitempty"`
}

func (p probe) ok() bool { return p.State == Ready }

func (p probe) describe() string {
	return strings.ReplaceAll(string(p.State), "_", " ") + ": " + p.Message
}
