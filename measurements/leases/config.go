package leases

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
)

const defaultTimeout = time.Minute

// Config is the params of LeaseCount. Count and Timeout may be given anew at each gather.
type Config struct {
	Namespace     string        `json:"namespace" gather:"fixed" doc:"The leases' namespace. Default: all."`
	Name          string        `json:"name" gather:"fixed" doc:"One lease, such as a leader's. Needs namespace."`
	LabelSelector string        `json:"labelSelector" gather:"fixed" doc:"Selects the leases. Default: all."`
	MaxRenewalAge time.Duration `json:"maxRenewalAge" min:"0" gather:"fixed" limit:"nonzero" doc:"Counts a lease as expired this long after its last renewal, even if its own duration is longer."`
	Count         *Count        `json:"count" limit:"true" doc:"Gather waits for this many valid leases: a number, or a workload {kind, name, namespace, apiVersion} whose ready replicas they must equal."`
	Timeout       time.Duration `json:"timeout"       default:"1m" min:"0" limit:"timeout" doc:"The longest that gather waits for count."`

	// OnChange is given the first counts, and every later change of them, as it happens.
	// It must return quickly, and must not call the Counter.
	OnChange func(Counts) `json:"-"`
}

// Validate returns all that is wrong with the config.
func (c Config) Validate() error {
	problems := []error{params.Validate(c)}
	if c.Name != "" && c.Namespace == "" {
		problems = append(problems, errors.New("name needs namespace"))
	}
	if c.Name != "" && c.LabelSelector != "" {
		problems = append(problems, errors.New("give name or labelSelector, not both"))
	}
	if _, err := labels.Parse(c.LabelSelector); err != nil {
		problems = append(problems, fmt.Errorf("labelSelector: %w", err))
	}
	switch count := c.Count; {
	case count == nil:
	case count.leases < 0:
		problems = append(problems, errors.New("count must not be negative"))
	case count.workload == nil:
	case count.workload.Kind == "" || count.workload.Name == "":
		problems = append(problems, errors.New("count: a workload needs kind and name"))
	case count.workload.Namespace == "" && c.Namespace == "":
		problems = append(problems, errors.New("count: the workload needs a namespace"))
	}
	return errors.Join(problems...)
}

func (c Config) query() framework.Query {
	return framework.Query{Namespace: c.Namespace, Name: c.Name, LabelSelector: c.LabelSelector}
}

// describe names the selection in messages.
func (c Config) describe() string {
	if c.Name != "" {
		return fmt.Sprintf("lease %s/%s", c.Namespace, c.Name)
	}
	text := "leases"
	if c.Namespace != "" {
		text += " in " + c.Namespace
	}
	if c.LabelSelector != "" {
		text += " (" + c.LabelSelector + ")"
	}
	return text
}

// Count is the number of valid leases that a gather waits for. Make one with [Exactly].
// In a scenario it can also name a workload, and then follows that workload's ready replicas.
type Count struct {
	leases   int
	workload *workloadRef
}

// workloadRef names an object whose status counts its ready replicas.
type workloadRef struct {
	// APIVersion defaults to apps/v1, or to the built-in version of a ReplicationController or a Job.
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind"`
	// Namespace defaults to that of the leases.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Exactly is a fixed count.
func Exactly(leases int) *Count { return &Count{leases: leases} }

// UnmarshalJSON takes a number, quoted or not, or a workload.
func (c *Count) UnmarshalJSON(data []byte) error {
	*c = Count{}
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&c.workload); err != nil {
			return fmt.Errorf("a workload takes kind, name, namespace and apiVersion: %w", err)
		}
		return nil
	}
	if err := json.Unmarshal(bytes.Trim(data, `"`), &c.leases); err != nil {
		return fmt.Errorf("%s is neither a whole number nor a workload such as {kind: Deployment, name: web}", data)
	}
	return nil
}

// MarshalJSON writes what UnmarshalJSON reads.
func (c *Count) MarshalJSON() ([]byte, error) {
	if c.workload != nil {
		return json.Marshal(c.workload)
	}
	return json.Marshal(c.leases)
}
