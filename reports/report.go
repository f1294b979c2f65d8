package reports

import "time"

// SchemaVersion is the version of the report format that this release writes.
const SchemaVersion = 1

// Report is the whole outcome of one run, as stored in report.json.
type Report struct {
	SchemaVersion int      `json:"schemaVersion"`
	Verdict       Verdict  `json:"verdict"`
	Reason        string   `json:"reason,omitempty"`
	Run           Run      `json:"run"`
	Steps         []Step   `json:"steps"`
	Measurements  []Result `json:"measurements"`
	Faults        []Fault  `json:"faults,omitempty"`
	Trust         Trust    `json:"trust"`
	Warnings      []string `json:"warnings,omitempty"`
	// Search is set in the report of a search for a load line.
	Search *Search `json:"search,omitempty"`
	// Exploration is set in the report of a search for the faults that a process does not survive.
	Exploration *Exploration `json:"exploration,omitempty"`
	// Findings count toward the verdict, and belong to no step and no measurement.
	// If the run was interrupted, the first finding says why.
	Findings []Finding `json:"findings,omitempty"`
	// Claims are all that the scenario asked for. The run passes only if none is unmet.
	Claims []Claim `json:"claims,omitempty"`
	// Histories are those of the objects that the results name, if the run was recorded.
	Histories []History `json:"histories,omitempty"`
	// Dir is the run's folder, with its logs and profiles. It is not stored, and is empty where it is not known.
	Dir string `json:"-"`
}

// Run says what was run, where and with what.
type Run struct {
	ID             string    `json:"id"`
	Scenario       string    `json:"scenario"`
	ScenarioDigest string    `json:"scenarioDigest"`
	Started        time.Time `json:"started"`
	Seconds        float64   `json:"seconds"`
	// Finished is false while the run goes on, and stays so if it was killed.
	Finished bool `json:"finished"`
	// Interrupted is set when a signal or the run's timeout cut the steps short.
	Interrupted bool      `json:"interrupted,omitempty"`
	ToolVersion string    `json:"toolVersion"`
	Clusters    []Cluster `json:"clusters"`
	// Seed reproduces the scenario's Rand functions and randomized pacing.
	Seed int64 `json:"seed,omitempty"`
	// NamespacePrefix lets a comparison match metrics whose labels name generated namespaces.
	NamespacePrefix string `json:"namespacePrefix,omitempty"`
	// Values are the template variables set from outside the scenario.
	Values map[string]string `json:"values,omitempty"`
}

// Cluster describes one cluster of a run.
type Cluster struct {
	Name              string `json:"name"`
	Provider          string `json:"provider"`
	KubernetesVersion string `json:"kubernetesVersion"`
	// Nodes counts the nodes that take workloads, simulated ones included.
	Nodes int `json:"nodes"`
	// SimulatedNodes is how many of Nodes run no containers.
	SimulatedNodes int `json:"simulatedNodes,omitempty"`
	// Tuning says how a local control plane was set up for its machine. Runs with different tuning may differ in speed.
	Tuning string `json:"tuning,omitempty"`
	// PodDelays lists the delays that were set for simulated pods, such as "podStartupDelay=1s podTerminationDelay=5s".
	PodDelays string `json:"podDelays,omitempty"`
}

// Step is one step of a scenario.
type Step struct {
	Name    string    `json:"name"`
	Verdict Verdict   `json:"verdict"`
	Reason  string    `json:"reason,omitempty"`
	Cluster string    `json:"cluster,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Seconds float64   `json:"seconds"`
	Rates   []Rate    `json:"rates,omitempty"`
	// Output is the file beside the report that holds a command's output.
	Output string `json:"output,omitempty"`
	// NotRun marks a skipped step that the run did not reach.
	NotRun bool `json:"notRun,omitempty"`
}

const notRunReason = "not run, as the run had ended"

// StepNotRun returns the entry of a step that the run did not reach.
func StepNotRun(name, cluster string) Step {
	return Step{Name: name, Cluster: cluster, Verdict: Skipped, Reason: notRunReason, NotRun: true}
}

// Rate sets the pace that a phase asked for against the pace that it reached, in actions per second.
type Rate struct {
	TuningSet string `json:"tuningSet"`
	Actions   int    `json:"actions"`
	// Asked is absent for a tuning set that names no rate, and for phases that share one rate.
	Asked    float64 `json:"asked,omitempty"`
	Achieved float64 `json:"achieved,omitempty"`
	// LatencyP99 is that of its requests, in seconds from when each was planned.
	LatencyP99 float64 `json:"latencyP99,omitempty"`
	// Starved says that it fell behind because the load generator, not the server, could not keep up.
	Starved bool `json:"starved,omitempty"`
}

// Missed reports whether the phase fell well short of the rate that it asked for.
func (r Rate) Missed() bool { return r.Actions > 1 && r.Achieved > 0 && r.Achieved < 0.9*r.Asked }

// Fault marks an injected fault on the run's timeline.
type Fault struct {
	Type    string   `json:"type"`
	Cluster string   `json:"cluster,omitempty"`
	Targets []string `json:"targets,omitempty"`
	// Request is the first request of a process that the fault hit, if the fault was for particular ones.
	Request string    `json:"request,omitempty"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	Undone  bool      `json:"undone"`
}

// Trust says how far the run's figures can be relied on.
type Trust struct {
	BlindSpells []BlindSpell `json:"blindSpells,omitempty"`
	// WatchLagSeconds is the longest that an event is known to have been, or may have been, late.
	WatchLagSeconds float64 `json:"watchLagSeconds"`
	// CPUSeconds and PeakMemoryBytes are the tool's own.
	CPUSeconds      float64 `json:"cpuSeconds,omitempty"`
	PeakMemoryBytes int64   `json:"peakMemoryBytes,omitempty"`
	// LeftOver names what clean-up could not remove.
	LeftOver []string `json:"leftOver,omitempty"`
}

// BlindSpell is a time in which a watch did not show the cluster as it was.
type BlindSpell struct {
	Cluster string `json:"cluster,omitempty"`
	// Stream names what was watched, such as "Pod in shop-1 (app=web)".
	Stream string `json:"stream"`
	// Cause is "resume", "stall", "relist", "overflow" or "starvation".
	Cause   string    `json:"cause"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	// Lossy means that states may have gone unseen. Otherwise every change was seen, but late.
	Lossy bool `json:"lossy"`
}
