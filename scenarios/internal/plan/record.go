package plan

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Recorded is an entry of `record`.
type Recorded struct {
	At            Position `json:"-"`
	APIVersion    string   `json:"apiVersion"    doc:"Such as apps/v1. Required."`
	Kind          string   `json:"kind"          doc:"Such as Deployment. Required."`
	Namespace     string   `json:"namespace"     doc:"Default: all namespaces."`
	LabelSelector string   `json:"labelSelector" doc:"Selects objects by label."`
	Cluster       string   `json:"cluster"       doc:"The cluster that has them. Default: the first."`
}

func (l *loader) resolveRecord() {
	for _, written := range l.file.Record {
		r := *written
		if _, err := schema.ParseGroupVersion(r.APIVersion); err != nil || r.APIVersion == "" || r.Kind == "" {
			l.Failf(r.At, "record needs an apiVersion, such as apps/v1, and a kind")
		}
		if _, err := labels.Parse(r.LabelSelector); err != nil {
			l.Failf(r.At, "labelSelector %q: %v", r.LabelSelector, err)
		}
		r.Cluster = l.cluster(r.At, r.Cluster).Name
		l.scenario.Record = append(l.scenario.Record, r)
	}
}
