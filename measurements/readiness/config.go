// Package readiness probes the API servers of any number of clusters, each on its own schedule.
//
// A [Measurement] is the method ClusterReadiness. A cluster's first probe sets its state, and after
// that only a run of consecutive probes to the contrary changes it. Clusters come from the run, from
// kubeconfig Secrets, or from [Measurement.Add], and can join and leave at any time.
package readiness

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/measurements/internal/params"
)

// Config is the params of ClusterReadiness. Only Wait may be given anew at each gather.
type Config struct {
	Clusters         []string      `json:"clusters" gather:"fixed" doc:"Names of the run's clusters. Default: the measurement's own, unless secrets is given."`
	Secrets          *Secrets      `json:"secrets" gather:"fixed" doc:"Also probes one cluster for each selected kubeconfig Secret, for as long as that exists."`
	Period           time.Duration `json:"period"           default:"10s" min:"0" gather:"fixed" doc:"From the start of one probe to the start of the next."`
	Timeout          time.Duration `json:"timeout"          default:"3s" min:"0" gather:"fixed" doc:"The longest that one probe may take."`
	FailureThreshold int           `json:"failureThreshold" default:"3" min:"0" gather:"fixed" doc:"Consecutive failed probes that make a ready cluster not ready."`
	SuccessThreshold int           `json:"successThreshold" default:"1" min:"0" gather:"fixed" doc:"Consecutive good probes that make it ready again."`
	Path             string        `json:"path" gather:"fixed" doc:"The endpoint to probe. Default: /readyz."`
	Wait             time.Duration `json:"wait" min:"0" limit:"timeout" doc:"How long gather waits for every cluster to be ready. Default: it does not."`

	// Configs are clusters from outside the run, by name. Like Secrets, they replace the default of Clusters.
	Configs map[string]*rest.Config `json:"-"`
	// OnStatus is given a cluster's status after each of its probes. Calls for different
	// clusters may overlap, and a cluster's next probe waits for the call to return.
	OnStatus func(Status) `json:"-"`
}

// Secrets selects kubeconfig Secrets in the measurement's own cluster. Each is a cluster of the Secret's name.
type Secrets struct {
	Namespace     string `json:"namespace"     doc:"The Secrets' namespace. Required."`
	LabelSelector string `json:"labelSelector" doc:"Selects the Secrets. Required."`
	Key           string `json:"key"           doc:"The entry that holds the kubeconfig. Default: kubeconfig, else value, else the only one."`
}

// Validate returns all that is wrong with the config.
func (c Config) Validate() error {
	problems := []error{params.Validate(c)}
	if c.Path != "" && (!strings.HasPrefix(c.Path, "/") || strings.ContainsAny(c.Path, "?#")) {
		problems = append(problems, fmt.Errorf("path is %q, but must start with / and have no query", c.Path))
	}
	named := map[string]bool{}
	for _, name := range c.Clusters {
		if _, outside := c.Configs[name]; named[name] || outside {
			problems = append(problems, fmt.Errorf("cluster %q is named twice", name))
		}
		named[name] = true
	}
	if s := c.Secrets; s != nil {
		if s.Namespace == "" || strings.TrimSpace(s.LabelSelector) == "" {
			problems = append(problems, errors.New("secrets needs namespace and labelSelector"))
		} else if _, err := labels.Parse(s.LabelSelector); err != nil {
			problems = append(problems, fmt.Errorf("secrets.labelSelector: %w", err))
		}
	}
	return errors.Join(problems...)
}

func (c Config) withDefaults() Config {
	c.Period = cmp.Or(c.Period, 10*time.Second)
	c.Timeout = cmp.Or(c.Timeout, 3*time.Second)
	c.FailureThreshold = cmp.Or(c.FailureThreshold, 3)
	c.SuccessThreshold = cmp.Or(c.SuccessThreshold, 1)
	c.Path = cmp.Or(c.Path, "/readyz")
	return c
}

// nodePatience bounds the wait for the nodes of a cluster that is ready.
func (c Config) nodePatience() time.Duration { return max(10*time.Second, c.Timeout) }
