package format

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// MaxObjects is the most objects that a scenario's phases ask for, added up.
const MaxObjects = 10_000_000

// bundleKey stands for the objects of a bundle entry, by the first namespace of its phase.
type bundleKey struct{ cluster, namespace, basename, path string }

// bundleState is what earlier phases have made of a bundle entry.
type bundleState struct {
	count int
	kinds []metav1.TypeMeta
}

// spread returns the first of the phase's namespaces and their number, which may be absurd.
func (p *Phase) spread() (first string, count float64) {
	if r := p.NamespaceRange; r != nil {
		return fmt.Sprintf("%s-%d", r.Basename, r.Min), max(float64(r.Max)-float64(r.Min)+1, 0)
	}
	return p.Namespaces()[0], float64(len(p.Namespaces()))
}

func (l *loader) withinObjectLimit() bool {
	f, total := l.scenario.file, 0.0
	for _, step := range slices.Concat(f.Setup, f.Steps, f.Teardown) {
		for _, phase := range step.Phases {
			_, namespaces := phase.spread()
			total += namespaces * float64(max(phase.ReplicasPerNamespace, 0)) * float64(len(phase.Bundle))
			if namespaces > MaxNamespaces || total > MaxObjects {
				l.failf(phase.At, "the phases are over the limit of %d objects or %d namespaces", MaxObjects, MaxNamespaces)
				return false
			}
		}
	}
	return true
}

// resolvePhases returns the basenames that the step acts on.
func (l *loader) resolvePhases(step *Step) string {
	var names []string
	for _, phase := range step.Phases {
		if !l.checkPhase(phase) {
			continue
		}
		for _, entry := range phase.Bundle {
			l.resolveEntry(step.Cluster, phase, entry)
			if len(names) < 4 && !slices.Contains(names, entry.Basename) {
				names = append(names, entry.Basename)
			}
		}
	}
	return strings.Join(names, ", ")
}

func (l *loader) checkPhase(phase *Phase) bool {
	before, made := len(l.problems), l.scenario.Namespace
	if r := phase.NamespaceRange; r != nil {
		r.Basename = cmp.Or(r.Basename, made.Prefix)
		switch {
		case len(phase.NamespaceList) > 0:
			l.failf(phase.At, "the phase has both namespaceRange and namespaceList")
		case r.Min < 0:
			l.failf(phase.At, "namespaceRange: min is negative")
		case r.Min > r.Max:
			l.fail(phase.At, l.doubt(phase.At.Errorf("namespaceRange is empty: min is %d and max is %d", r.Min, r.Max)))
		case r.Basename == made.Prefix && (r.Min < 1 || r.Max > made.Number) && phase.ReplicasPerNamespace > 0:
			outside := phase.At.Errorf("namespaceRange is %d to %d, but the run makes namespaces 1 to %d", r.Min, r.Max, made.Number)
			if l.randomPrefix {
				l.fail(phase.At, l.doubt(outside))
			} else {
				l.warn(outside)
			}
		}
	}
	if phase.ReplicasPerNamespace < 0 {
		l.failf(phase.At, "replicasPerNamespace is negative")
	}
	if len(phase.Bundle) == 0 {
		l.fail(phase.At, l.doubt(phase.At.Errorf("the phase has no objectBundle")))
	}
	var names []string
	for _, set := range l.scenario.TuningSets {
		if names = append(names, set.Name); set.Name == phase.TuningSetName {
			phase.TuningSet = set
			l.checkPace(set)
		}
	}
	if phase.TuningSetName == "" {
		l.failf(phase.At, "the phase needs a tuningSet, declared under tuningSets")
	} else if phase.TuningSet == nil {
		l.failf(phase.Source.Of("tuningSet"), "unknown tuning set %q%s", phase.TuningSetName, userfile.Hint(phase.TuningSetName, names))
	}
	return len(l.problems) == before
}

// resolveEntry learns the entry's kinds, and renders samples of what the phase will send.
func (l *loader) resolveEntry(cluster string, phase *Phase, entry *BundleEntry) {
	if entry.Basename == "" || entry.ObjectTemplatePath == "" {
		l.failf(entry.At, "an entry of objectBundle needs basename and objectTemplatePath")
		return
	}
	l.checkName(entry.At, "object name", entry.Basename+"-0", validation.IsDNS1123Subdomain)
	if entry.ListUnknown != nil {
		if _, err := metav1.LabelSelectorAsSelector(entry.ListUnknown.LabelSelector); err != nil {
			l.failf(entry.At, "listUnknownObjectOptions: %w", err)
		}
	}
	file := l.folder.resolve(entry.ObjectTemplatePath)
	var err error
	if entry.template, err = l.objectTemplate(entry, file); l.fail(entry.At, err) {
		return
	}

	namespace, namespaces := phase.spread()
	key := bundleKey{cluster, namespace, entry.Basename, file}
	earlier, known := l.bundles[key]
	replicas := phase.ReplicasPerNamespace
	if replicas > 0 && replicas >= earlier.count && namespaces > 0 {
		for _, index := range slices.Compact([]int{0, min(1, replicas-1), replicas - 1}) {
			objects, err := entry.template.sample(namespace, index, l)
			// With objects to be listed, the phase may turn out only to delete.
			if err != nil && (known || entry.ListUnknown == nil) {
				l.fail(entry.At, fmt.Errorf("%w (rendered for %s)", firstOf(err), entry.At))
				return
			}
			l.noteObjects(objects)
			for _, object := range objects {
				if !slices.Contains(entry.Kinds, object.TypeMeta) {
					entry.Kinds = append(entry.Kinds, object.TypeMeta)
				}
			}
		}
	}
	if entry.Kinds == nil {
		entry.Kinds = l.kindsToDelete(entry, namespace, earlier.kinds)
	}
	if entry.Kinds == nil && replicas < earlier.count {
		l.failf(entry.At, "the kind of %s is not known: give the templateFillMap that sets it", file)
	} else if entry.Kinds == nil {
		l.warn(entry.At.Errorf("%s gives no object here, so the entry does nothing", file))
	}
	l.bundles[key] = bundleState{replicas, entry.Kinds}
}

// kindsToDelete finds the kinds of a template that may lack its variables: by rendering it all the same,
// else from the phase that made the objects, else from the text outside its actions.
func (l *loader) kindsToDelete(entry *BundleEntry, namespace string, earlier []metav1.TypeMeta) []metav1.TypeMeta {
	kinds := entry.template.renderedKinds(namespace)
	if len(earlier) > 0 && (len(kinds) == 0 || slices.Contains(earlier, kinds[0])) {
		return earlier
	} else if len(kinds) > 0 {
		return kinds
	}
	if kinds = entry.template.literalKinds(); len(kinds) > 0 {
		return kinds
	}
	for key, state := range l.bundles {
		if key.basename == entry.Basename && key.path == entry.template.path && len(state.kinds) > 0 {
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
