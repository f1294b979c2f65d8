// Package spread is a measurement of your own: how many pods share a node.
package spread

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

// Config is also the method's params in a scenario file.
type Config struct {
	Namespace  string `json:"namespace"  doc:"The pods' namespace."`
	MaxPerNode int    `json:"maxPerNode" default:"1" limit:"nonzero" doc:"The most pods that one node may have."`
}

var (
	busiest = framework.MetricInfo{Name: "busiest", Unit: reports.Count, Better: reports.Lower, Doc: "Pods on the fullest node."}
	nodeOf  = framework.NewView(func(pod *corev1.Pod) string { return pod.Spec.NodeName }, "spec.nodeName")
)

// Method names the measurement for scenario files.
func Method() framework.Method {
	return fold.Define(framework.Method{
		Name:     "PodSpread",
		Summary:  "Counts the pods on each node.",
		PassRule: "busiest <= maxPerNode.",
		Metrics:  []framework.MetricInfo{busiest},
	}, func() *spread { return &spread{} })
}

// New returns the measurement for Go code.
func New(config Config) framework.Measurement { return fold.New("PodSpread", config, &spread{}) }

type spread struct{ pods map[string]int }

func (s *spread) Attach(sources *fold.Sources, config Config) error {
	s.pods = map[string]int{}
	query := framework.Query{Namespace: config.Namespace}
	fold.Watch(sources, nodeOf, query, func(c fold.Change[string]) {
		if c.Old != nil {
			s.pods[c.Old.Value]--
		}
		if c.New != nil {
			s.pods[c.New.Value]++
		}
	})
	return nil
}

func (s *spread) Write(sheet *fold.Sheet, config Config) {
	most := 0
	for node, pods := range s.pods {
		if node != "" {
			most = max(most, pods)
		}
	}
	if most > 0 { // with no evidence the figure is left out, and its rule is inconclusive
		sheet.Current(busiest.Of(float64(most), 1))
	}
	sheet.Require(fold.AtMost(busiest.Name, max(config.MaxPerNode, 1)), "")
}
