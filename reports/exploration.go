package reports

// ExplorationVersion is the version of the format of explore.json that this release writes.
const ExplorationVersion = 1

// Exploration is a search for the faults that a process does not survive.
type Exploration struct {
	SchemaVersion int `json:"schemaVersion"`
	// Process is the name of the process that was explored.
	Process string `json:"process"`
	// Faults are those that were asked for.
	Faults []string `json:"faults"`
	// Points are in the order in which the process made the writes.
	Points []Point `json:"points"`
	// Trials are in the order in which they ended.
	Trials []FaultTrial `json:"trials"`
	// Findings are in the order in which they were confirmed.
	Findings []Defect `json:"findings"`
	// Varying lists what differs among the clean runs, and so was not compared. Each line has the form of an ignore rule.
	Varying []string `json:"varying,omitempty"`
}

// Point is one write of the process, at which faults are tried.
type Point struct {
	// ID is such as create/services/web/1. With a fault and a slash before it, it names a case.
	ID        string `json:"id"`
	Verb      string `json:"verb"`
	Group     string `json:"group,omitempty"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	// Name has a * in place of each random part.
	Name string `json:"name"`
	// Occurrence counts the writes of that verb to that object, from 1.
	Occurrence int `json:"occurrence"`
	// Shared says that every clean run makes the write. Only such points count toward coverage.
	Shared bool `json:"shared"`
	// Alike counts the writes that were left out, as they do the same as this one.
	Alike int `json:"alike,omitempty"`
	// Outcomes has an entry for each fault that was asked for at this point.
	Outcomes map[string]Outcome `json:"outcomes"`
}

// Outcome says what came of a case, which is one fault at one point, or of one trial.
type Outcome string

// The outcomes.
const (
	// Survived means that the process ended up as in the clean runs.
	Survived Outcome = "survived"
	// Broke means that it did not. For a case, that has been confirmed.
	Broke Outcome = "broke"
	// Unconfirmed means that a case broke once, and survived when it was tried again.
	Unconfirmed Outcome = "unconfirmed"
	// NotReached means that the fault did not strike, or that what followed could not be judged.
	NotReached Outcome = "not-reached"
	// NotTried means that the search ended before the case had its turn, or its answer.
	NotTried Outcome = "not-tried"
	// NotApplicable means that the fault cannot happen at the point.
	NotApplicable Outcome = "not-applicable"
)

// IsGap reports whether a case with this outcome is still to be done.
func (o Outcome) IsGap() bool { return o == NotReached || o == NotTried }

// FaultTrial is one run of an exploration.
type FaultTrial struct {
	Number int `json:"number"`
	// Purpose is "learn" for a clean run, "try" or "confirm".
	Purpose string `json:"purpose"`
	// Fault and Point are absent for a clean run. Point is an ID.
	Fault   string  `json:"fault,omitempty"`
	Point   string  `json:"point,omitempty"`
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason,omitempty"`
	Seconds float64 `json:"seconds"`
	// Dir, if the trial was kept, is the folder beside the exploration's report that holds the trial's own.
	Dir string `json:"dir,omitempty"`
}

// Defect is a finding of an exploration: something that goes wrong after a fault, and did so again on a fresh cluster.
type Defect struct {
	// ID names the case that was confirmed, as --only takes it.
	ID    string `json:"id"`
	Fault string `json:"fault"`
	Point string `json:"point"`
	// Summary names the fault, the write and the first symptom.
	Summary  string    `json:"summary"`
	Symptoms []Symptom `json:"symptoms"`
	// At is the file and line of the step after which the state differed. It is absent if that was only at the end, or never.
	At string `json:"at,omitempty"`
	// Command reproduces it. It is absent if the exploration was not started from the command line.
	Command string `json:"command,omitempty"`
	// Dir holds the report and the recording of the trial that confirmed it.
	Dir string `json:"dir,omitempty"`
	// Also has the IDs of other cases with the same symptom.
	Also []string `json:"also,omitempty"`
}

// Symptom is one thing that went wrong in a trial.
type Symptom struct {
	// Kind is "state", "history", "rule", "step", "died" or "unsettled".
	Kind string `json:"kind"`
	Text string `json:"text"`
	// Ignore, for a difference in state or history, is the line of explore.ignore that would exempt it.
	Ignore string `json:"ignore,omitempty"`
}

// Coverage counts the cases that apply at the shared points, and lists the IDs of those among them that are still to be done.
func (e *Exploration) Coverage() (cases int, gaps []string) {
	for _, point := range e.Points {
		for _, fault := range e.Faults {
			outcome, asked := point.Outcomes[fault]
			if !asked || !point.Shared || outcome == NotApplicable {
				continue
			}
			cases++
			if outcome.IsGap() {
				gaps = append(gaps, fault+"/"+point.ID)
			}
		}
	}
	return cases, gaps
}
