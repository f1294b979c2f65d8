package steps

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll/plimsoll/internal/userfile"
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
	ReplicasPerNamespace int            `json:"replicasPerNamespace" render:"always" doc:"How many copies each namespace ends with. More than before creates, fewer deletes, the same updates."`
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

// spread returns the first of the phase's namespaces and their number, which may be absurd.
func (s Scope) spread() (first string, count float64) {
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
	TemplateFillMap    map[string]any  `json:"templateFillMap"          doc:"Variables for the template."`
	ListUnknown        *ListUnknown    `json:"listUnknownObjectOptions" doc:"Count the objects that are there already, if this run has made none."`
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

	// recreated is filled by the checks of churn steps, which may come later.
	recreated *recreatedKinds
}

// Entry is a checked [BundleEntry].
type Entry struct {
	*source.ObjectTemplate
	At       Position
	Basename string
	// Kinds are those of the template's documents, known without rendering, so that a phase can delete.
	// The first keys the remembered count. A template that renders blank has none.
	Kinds []metav1.TypeMeta
	// Adopt, if set, selects the objects that an earlier run left.
	Adopt *objects.Selector
}

// forecast is what the phases checked so far will make.
type forecast struct {
	objects float64
	bundles map[bundleKey]bundleState
}

// bundleKey stands for the objects of a bundle entry, by the first namespace of its phase.
type bundleKey struct{ cluster, namespace, basename, path string }

// bundleState is what earlier phases have made of a bundle entry.
type bundleState struct {
	count int
	kinds []metav1.TypeMeta
}

// Check names the step after the first few basenames.
func (phases Phases) Check(c *Check) (string, Action) {
	made := shared[forecast](c.Memory)
	if made.bundles == nil {
		made.bundles = map[bundleKey]bundleState{}
	}
	var load Load
	var names []string
	for _, phase := range phases {
		planned, ok := phase.check(c, made)
		if !ok {
			continue
		}
		for _, entry := range phase.Bundle {
			planned.Bundle = append(planned.Bundle, entry.check(c, made, planned))
			if len(names) < 4 && !slices.Contains(names, entry.Basename) {
				names = append(names, entry.Basename)
			}
		}
		load = append(load, planned)
	}
	return "phases " + strings.Join(names, ", "), load
}

func (phase *Phase) check(c *Check, all *forecast) (*PlannedPhase, bool) {
	before, made := c.Count(), c.Namespaces
	planned := &PlannedPhase{At: phase.At, Scope: phase.Scope, Replicas: phase.ReplicasPerNamespace, recreated: shared[recreatedKinds](c.Memory)}
	if written := phase.NamespaceRange; written != nil {
		r := &NamespaceRange{written.Min, written.Max, cmp.Or(written.Basename, made.Prefix)}
		if planned.NamespaceRange = r; r.Basename == made.Prefix {
			written.Basename = "" // which keeps a random prefix out of what is rendered
		}
		switch {
		case len(phase.NamespaceList) > 0:
			c.Failf(phase.At, "the phase has both namespaceRange and namespaceList")
		case r.Min < 0:
			c.Failf(phase.At, "namespaceRange: min is negative")
		case r.Min > r.Max:
			c.Doubtf(phase.At, "namespaceRange is empty: min is %d and max is %d", r.Min, r.Max)
		case r.Basename == made.Prefix && (r.Min < 1 || r.Max > made.Number) && phase.ReplicasPerNamespace > 0:
			outside := fmt.Sprintf("namespaceRange is %d to %d, but the run makes namespaces 1 to %d", r.Min, r.Max, made.Number)
			if c.RandomPrefix != "" {
				c.Doubtf(phase.At, "%s", outside)
			} else {
				c.Warn(phase.At.Errorf("%s", outside))
			}
		}
	}
	if phase.ReplicasPerNamespace < 0 {
		c.Failf(phase.At, "replicasPerNamespace is negative")
	}
	if len(phase.Bundle) == 0 {
		c.Doubtf(phase.At, "the phase has no objectBundle")
	}
	var names []string
	for _, set := range c.TuningSets {
		if names = append(names, set.Name); set.Name == phase.TuningSetName {
			planned.TuningSet = set
			set.checkPace(c)
		}
	}
	if phase.TuningSetName == "" {
		c.Failf(phase.At, "the phase needs a tuningSet, declared under tuningSets")
	} else if planned.TuningSet == nil {
		c.Failf(phase.Source.Of("tuningSet"), "unknown tuning set %q%s", phase.TuningSetName, userfile.Hint(phase.TuningSetName, names))
	}
	_, namespaces := planned.spread()
	if all.objects > MaxObjects {
		return nil, false // an earlier phase has said so
	}
	if all.objects += namespaces * float64(max(planned.Replicas, 0)) * float64(len(phase.Bundle)); namespaces > MaxNamespaces || all.objects > MaxObjects {
		c.Failf(phase.At, "the phases are over the limit of %d objects or %d namespaces", MaxObjects, MaxNamespaces)
	}
	return planned, c.Count() == before
}

// check learns the entry's kinds, and renders samples of what the phase will send.
func (entry *BundleEntry) check(c *Check, made *forecast, phase *PlannedPhase) *Entry {
	e := &Entry{At: entry.At, Basename: entry.Basename}
	if entry.Basename == "" || entry.ObjectTemplatePath == "" {
		c.Failf(entry.At, "an entry of objectBundle needs basename and objectTemplatePath")
		return e
	}
	c.CheckName(entry.At, "object name", entry.Basename+"-0", validation.IsDNS1123Subdomain)
	if entry.ListUnknown != nil {
		if selector, err := metav1.LabelSelectorAsSelector(entry.ListUnknown.LabelSelector); err != nil {
			c.Failf(entry.At, "listUnknownObjectOptions: %w", err)
		} else {
			e.Adopt = &objects.Selector{Labels: selector.String()}
		}
	}
	file := c.Resolve(entry.ObjectTemplatePath)
	var err error
	e.ObjectTemplate, err = c.ObjectTemplate(file, entry.Basename, entry.TemplateFillMap)
	if c.Fail(entry.At, source.ReferredFrom(entry.Source.Of("objectTemplatePath"), "object template", err)) {
		return e
	}

	c.WarnOfUnread(entry.TemplateFillMap, file, entry.Source, []string{"templateFillMap"}, source.ObjectVariables()...)

	namespace, namespaces := phase.spread()
	key := bundleKey{c.Cluster.Name, namespace, entry.Basename, file}
	earlier, known := made.bundles[key]
	replicas := phase.Replicas
	if replicas > 0 && replicas >= earlier.count && namespaces > 0 {
		for _, index := range slices.Compact([]int{0, min(1, replicas-1), replicas - 1}) {
			objects, err := c.Sample(e.ObjectTemplate, namespace, index)
			// With objects to be listed, the phase may turn out only to delete.
			if err != nil && (known || entry.ListUnknown == nil) {
				c.Fail(entry.At, fmt.Errorf("%w (rendered for %s)", firstOf(err), entry.At))
				return e
			}
			for _, object := range objects {
				if !slices.Contains(e.Kinds, object.TypeMeta) {
					e.Kinds = append(e.Kinds, object.TypeMeta)
				}
			}
		}
	}
	if e.Kinds == nil {
		e.Kinds = made.kindsToDelete(e, key)
	}
	if e.Kinds == nil && replicas < earlier.count {
		c.Failf(entry.At, "the kind of %s is not known: give the templateFillMap that sets it", file)
	} else if e.Kinds == nil {
		c.Warn(entry.At.Errorf("%s gives no object here, so the entry does nothing", file))
	}
	made.bundles[key] = bundleState{replicas, e.Kinds}
	return e
}

// kindsToDelete finds the kinds of a template that may lack its variables: by rendering it all the same,
// else from the phase that made the objects, else from the text outside its actions.
func (made *forecast) kindsToDelete(entry *Entry, own bundleKey) []metav1.TypeMeta {
	kinds, earlier := entry.RenderedKinds(own.namespace), made.bundles[own].kinds
	if len(earlier) > 0 && (len(kinds) == 0 || slices.Contains(earlier, kinds[0])) {
		return earlier
	} else if len(kinds) > 0 {
		return kinds
	}
	if kinds = entry.LiteralKinds(); len(kinds) > 0 {
		return kinds
	}
	for key, state := range made.bundles {
		if key.basename == entry.Basename && key.path == own.path && len(state.kinds) > 0 {
			if kinds != nil && !slices.Equal(kinds, state.kinds) {
				return nil
			}
			kinds = state.kinds
		}
	}
	return kinds
}

func firstOf(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()[0]
	}
	return err
}
