package steps

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// MaxObjects is the most objects that a scenario's phases ask for, added up.
const MaxObjects = 10_000_000

// Phases is the `phases` step.
type Phases []*Phase

// Phase brings the number of copies of a bundle, in each of its namespaces, to ReplicasPerNamespace.
type Phase struct {
	At     Position        `json:"-"`
	Source userfile.Source `json:"-"`
	Scope
	ReplicasPerNamespace int            `json:"replicasPerNamespace" render:"always" doc:"How many copies each namespace should have. A higher number than before creates copies, a lower one deletes copies, and the same number updates them."`
	TuningSetName        string         `json:"tuningSet"            doc:"The tuning set that paces the phase."`
	Bundle               []*BundleEntry `json:"objectBundle"         doc:"The objects that make up one copy."`
}

// Scope is where a phase acts.
type Scope struct {
	NamespaceRange *NamespaceRange `json:"namespaceRange"       doc:"Numbered namespaces to act in. With neither this nor namespaceList, objects are cluster-scoped."`
	NamespaceList  []string        `json:"namespaceList"        doc:"Named namespaces to act in."`
}

// Namespaces lists where the phase acts. At cluster scope that is one empty name.
func (s Scope) Namespaces() []string {
	switch {
	case s.NamespaceRange != nil:
		return numbered(s.NamespaceRange.Basename, s.NamespaceRange.Min, s.NamespaceRange.Max)
	case len(s.NamespaceList) > 0:
		return s.NamespaceList
	default:
		return []string{""}
	}
}

// extent returns the first of the phase's namespaces and their number. The number is a float, as a mistaken range can overflow an int.
func (s Scope) extent() (first string, count float64) {
	if r := s.NamespaceRange; r != nil {
		return fmt.Sprintf("%s-%d", r.Basename, r.Min), max(float64(r.Max)-float64(r.Min)+1, 0)
	}
	return s.Namespaces()[0], float64(len(s.Namespaces()))
}

// NamespaceRange is Basename-Min to Basename-Max.
type NamespaceRange struct {
	Min      int    `json:"min" render:"always"     doc:"The first number."`
	Max      int    `json:"max" render:"always"     doc:"The last number."`
	Basename string `json:"basename" doc:"The name before the number. Default: the namespace prefix."`
}

// BundleEntry is one object template of a phase.
type BundleEntry struct {
	At                 Position        `json:"-"`
	Source             userfile.Source `json:"-"`
	Basename           string          `json:"basename"                 doc:"Objects are named BASENAME-0, BASENAME-1 and so on."`
	ObjectTemplatePath string          `json:"objectTemplatePath"       doc:"The template, from the scenario's folder."`
	Manifest           *userfile.Node  `json:"manifest" doc:"The object itself, in place of objectTemplatePath. Its copies differ only in name and namespace."`
	TemplateFillMap    map[string]any  `json:"templateFillMap"          doc:"Variables for the template."`
	ListUnknown        *ListUnknown    `json:"listUnknownObjectOptions" doc:"Treat matching objects that exist already as the phase's copies, if this run has made none."`
}

// ListUnknown selects the objects that an earlier run left.
type ListUnknown struct {
	LabelSelector *metav1.LabelSelector `json:"labelSelector" doc:"Which objects count."`
}

// Load is checked [Phases].
type Load []*PlannedPhase

// PlannedPhase is a checked [Phase].
type PlannedPhase struct {
	At Position
	Scope
	Replicas  int
	TuningSet *TuningSet
	Bundle    []*Entry

	claim *claims.Claim
	// recreated is filled by the checks of churn steps, which may come later.
	recreated *recreatedKinds
}

// Entry is a checked [BundleEntry].
type Entry struct {
	*source.ObjectTemplate
	At       Position
	Basename string
	// Kinds are those of the template's documents, known without rendering, so that a phase can delete.
	// The number of copies is remembered under the first kind. A template that renders blank has no kinds.
	Kinds []metav1.TypeMeta
	// Adopt, if set, selects the objects that an earlier run left.
	Adopt *objects.Selector
}
