package steps

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/internal/wording"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// checkedPhases is what the phases that have been checked so far will make.
type checkedPhases struct {
	objects float64
	entries map[entryKey]entryState
}

// entryKey stands for the objects of a bundle entry, by the first namespace of its phase.
type entryKey struct{ cluster, namespace, basename, path string }

// entryState is what earlier phases have made of a bundle entry.
type entryState struct {
	count int
	kinds []metav1.TypeMeta
}

// Check implements [Kind]. It names the step after the first few basenames.
func (phases Phases) Check(c *Check) (string, Action) {
	const mostNames = 4
	earlier := stateOf[checkedPhases](c)
	if earlier.entries == nil {
		earlier.entries = map[entryKey]entryState{}
	}
	var load Load
	var names []string
	for _, phase := range phases {
		planned, ok := phase.check(c, earlier)
		if !ok {
			continue
		}
		for _, entry := range phase.Bundle {
			planned.Bundle = append(planned.Bundle, entry.check(c, earlier, planned))
			if len(names) < mostNames && !slices.Contains(names, entry.Basename) {
				names = append(names, entry.Basename)
			}
		}
		planned.claim = c.Claims.Add(reports.LoadClaim, phase.At, phase.describe())
		load = append(load, planned)
	}
	podCountOf(c, c.Cluster.Name).endStep()
	return "phases " + strings.Join(names, ", "), load
}

// describe names the phase in the list of claims.
func (phase *Phase) describe() string {
	var names []string
	for _, entry := range phase.Bundle {
		names = append(names, entry.Basename)
	}
	return fmt.Sprintf("phase to %d of %s", phase.ReplicasPerNamespace, wording.Some(names, 3, ", "))
}

// check checks all of a phase but its bundle's entries, and reports whether it found no mistake.
func (phase *Phase) check(c *Check, earlier *checkedPhases) (*PlannedPhase, bool) {
	mistakesBefore := c.Count()
	planned := &PlannedPhase{
		At:        phase.At,
		Scope:     phase.Scope,
		Replicas:  phase.ReplicasPerNamespace,
		recreated: stateOf[recreatedKinds](c),
	}
	if phase.NamespaceRange != nil {
		planned.NamespaceRange = phase.checkRange(c)
	}
	if phase.ReplicasPerNamespace < 0 {
		c.Failf(phase.At, "replicasPerNamespace is negative")
	}
	if len(phase.Bundle) == 0 {
		c.Doubtf(phase.At, "the phase has no objectBundle")
	}
	planned.TuningSet = phase.checkTuningSet(c)

	if earlier.objects > MaxObjects {
		return nil, false // an earlier phase has reported it
	}
	_, namespaces := planned.extent()
	earlier.objects += namespaces * float64(max(planned.Replicas, 0)) * float64(len(phase.Bundle))
	if namespaces > MaxNamespaces || earlier.objects > MaxObjects {
		c.Failf(phase.At, "the phases are over the limit of %d objects or %d namespaces", MaxObjects, MaxNamespaces)
	}
	return planned, c.Count() == mistakesBefore
}

// checkRange returns the phase's namespaceRange with its basename filled in.
func (phase *Phase) checkRange(c *Check) *NamespaceRange {
	written, made := phase.NamespaceRange, c.Namespaces
	r := &NamespaceRange{Min: written.Min, Max: written.Max, Basename: cmp.Or(written.Basename, made.Prefix)}
	usesRunsNamespaces := r.Basename == made.Prefix
	if usesRunsNamespaces {
		written.Basename = "" // keeps a random prefix out of the rendered scenario
	}
	exceeds := usesRunsNamespaces && (r.Min < 1 || r.Max > made.Number)
	// A template asks for no namespaces with "1 to 0", or with "N+1 to N" for none beyond the run's N.
	asksForNone := r.Max < 1 || usesRunsNamespaces && r.Max == made.Number && r.Min == r.Max+1
	switch {
	case len(phase.NamespaceList) > 0:
		c.Failf(phase.At, "the phase has both namespaceRange and namespaceList")
	case r.Min < 0:
		c.Failf(phase.At, "namespaceRange: min is negative")
	case r.Min > r.Max && !asksForNone:
		c.Failf(phase.At, "namespaceRange is reversed: min is %d and max is %d; swap them, or leave the phase out", r.Min, r.Max)
	case r.Min > r.Max:
		c.Doubtf(phase.At, "namespaceRange is empty: min is %d and max is %d", r.Min, r.Max)
	case exceeds && phase.ReplicasPerNamespace > 0:
		outside := fmt.Sprintf("namespaceRange is %d to %d, but the run makes namespaces 1 to %d", r.Min, r.Max, made.Number)
		if c.RandomPrefix != "" {
			c.Doubtf(phase.At, "%s", outside)
		} else {
			c.Warn(phase.At.Errorf("%s", outside))
		}
	}
	return r
}

// checkTuningSet returns the tuning set that the phase names, or nil.
func (phase *Phase) checkTuningSet(c *Check) (named *TuningSet) {
	var names []string
	for _, set := range c.TuningSets {
		names = append(names, set.Name)
		if set.Name == phase.TuningSetName {
			named = set
			set.checkPace(c)
		}
	}
	if phase.TuningSetName == "" {
		c.Failf(phase.At, "the phase needs a tuningSet, declared under tuningSets")
	} else if named == nil {
		c.Failf(phase.Source.Of("tuningSet"), "unknown tuning set %q%s", phase.TuningSetName, userfile.Hint(phase.TuningSetName, names))
	}
	return named
}

// check learns the entry's kinds, and renders samples of what the phase will send.
func (entry *BundleEntry) check(c *Check, earlier *checkedPhases, phase *PlannedPhase) *Entry {
	e := &Entry{At: entry.At, Basename: entry.Basename}
	if entry.Basename == "" || (entry.ObjectTemplatePath == "") == (entry.Manifest == nil) {
		c.Failf(entry.At, "an entry of objectBundle needs basename and objectTemplatePath, or basename and manifest")
		return e
	}
	c.CheckName(entry.At, "object name", e.nameOf(0), validation.IsDNS1123Subdomain)
	e.Adopt = entry.checkListUnknown(c)

	template, file, err := entry.template(c)
	if err != nil {
		c.Fail(entry.At, err)
		return e
	}
	e.ObjectTemplate = template

	namespace, namespaces := phase.extent()
	key := entryKey{c.Cluster.Name, namespace, entry.Basename, file}
	before, known := earlier.entries[key]
	deletes := phase.Replicas < before.count
	podsPerCopy := 0
	if phase.Replicas > 0 && !deletes && namespaces > 0 {
		// A phase that adopts objects may turn out only to delete, and then its template need not render.
		mustRender := known || entry.ListUnknown == nil
		podsPerCopy, err = e.sample(c, namespace, phase.Replicas, mustRender)
		if err != nil {
			c.Fail(entry.At, fmt.Errorf("%w (rendered for %s)", firstOf(err), entry.At))
			return e
		}
	}
	if e.Kinds == nil {
		e.Kinds = earlier.kindsToDelete(e, key)
	}
	if e.Kinds == nil && deletes {
		c.Failf(entry.At, "the kind of %s is not known: give the templateFillMap that sets it", file)
	} else if e.Kinds == nil {
		c.Warnf(entry.At, "%s gives no object here, so the entry does nothing", file)
	}
	earlier.entries[key] = entryState{phase.Replicas, e.Kinds}
	podCountOf(c, c.Cluster.Name).set(phase, entry.Basename, file, podsPerCopy)
	return e
}

// template returns what the entry makes copies of, and a name that tells it from another template of the same basename.
func (entry *BundleEntry) template(c *Check) (template *source.ObjectTemplate, name string, err error) {
	if manifest := entry.Manifest; manifest != nil {
		if entry.TemplateFillMap != nil {
			return nil, "", errors.New("a manifest has no variables of its own, so it takes no templateFillMap")
		}
		return c.ManifestTemplate(manifest, entry.Basename), "the manifest of a " + manifest.Get("kind").String(), nil
	}
	file := c.Resolve(entry.ObjectTemplatePath)
	template, err = c.ObjectTemplate(file, entry.Basename, entry.TemplateFillMap)
	if err != nil {
		return nil, "", source.ReferredFrom(entry.Source.Of("objectTemplatePath"), "object template", err)
	}
	c.CheckRead(entry.TemplateFillMap, file, entry.Source, []string{"templateFillMap"}, source.ObjectVariables()...)
	return template, file, nil
}

// checkListUnknown returns the selector of the objects that the entry adopts, or nil.
func (entry *BundleEntry) checkListUnknown(c *Check) *objects.Selector {
	if entry.ListUnknown == nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(entry.ListUnknown.LabelSelector)
	if err != nil {
		c.Failf(entry.At, "listUnknownObjectOptions: %w", err)
		return nil
	}
	return &objects.Selector{Labels: selector.String()}
}

// sample renders the first two copies and the last, and adds the kinds that they have to the entry's.
// It returns the fewest pods that one of those copies has.
func (e *Entry) sample(c *Check, namespace string, replicas int, mustRender bool) (fewestPods int, err error) {
	var pods []int
	for _, index := range slices.Compact([]int{0, min(1, replicas-1), replicas - 1}) {
		sample, err := c.Sample(e.ObjectTemplate, namespace, index)
		if err != nil && mustRender {
			return 0, err
		}
		pods = append(pods, lastingPods(sample))
		for _, object := range sample {
			if !slices.Contains(e.Kinds, object.TypeMeta) {
				e.Kinds = append(e.Kinds, object.TypeMeta)
			}
		}
	}
	return slices.Min(pods), nil
}

// kindsToDelete finds the kinds of a template that may lack its variables. It tries, in this order: the phase that made the objects,
// rendering the template all the same, the template's text outside its actions, and phases that used it in other namespaces.
func (earlier *checkedPhases) kindsToDelete(entry *Entry, key entryKey) []metav1.TypeMeta {
	rendered, made := entry.RenderedKinds(key.namespace), earlier.entries[key].kinds
	agree := len(rendered) == 0 || slices.Contains(made, rendered[0])
	if len(made) > 0 && agree {
		return made
	}
	if len(rendered) > 0 {
		return rendered
	}
	if literal := entry.LiteralKinds(); len(literal) > 0 {
		return literal
	}
	return earlier.kindsElsewhere(key)
}

// kindsElsewhere returns the kinds that an entry has in other namespaces, or nil if they differ.
func (earlier *checkedPhases) kindsElsewhere(own entryKey) (kinds []metav1.TypeMeta) {
	for key, state := range earlier.entries {
		if key.basename != own.basename || key.path != own.path || len(state.kinds) == 0 {
			continue
		}
		if kinds != nil && !slices.Equal(kinds, state.kinds) {
			return nil
		}
		kinds = state.kinds
	}
	return kinds
}

// firstOf returns the first of several joined errors.
func firstOf(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()[0]
	}
	return err
}
