package reports

import "time"

// Object names an object of a run.
type Object struct {
	Cluster   string `json:"cluster,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// String is "Kind namespace/name".
func (o Object) String() string {
	if o.Namespace == "" {
		return o.Kind + " " + o.Name
	}
	return o.Kind + " " + o.Namespace + "/" + o.Name
}

// History is one object's life, from the run's recording.
type History struct {
	Object  Object         `json:"object"`
	Entries []HistoryEntry `json:"entries"`
}

// HistoryEntry is one thing that happened.
type HistoryEntry struct {
	At time.Time `json:"at"`
	// What is "change", "child", "event", "write", "refused", "read", "step", "fault" or "more".
	What string `json:"what"`
	Text string `json:"text"`
}
