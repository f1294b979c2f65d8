package operator

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// mostSamplesOfAKind is how many a folder of scaffolded samples has: one for each version. More make a gallery of examples.
const mostSamplesOfAKind = 3

// sample is an object of which the scenario makes copies. The template reads the exported fields.
type sample struct {
	// APIVersion and Kind are empty if nothing is known of the sample.
	APIVersion, Kind string
	// Name tells the sample from the others. It is the kind, with a number if two groups have that kind.
	Name string
	// Path is the object's template, unless Question asks for it.
	Path     string
	Question *Question
	// Namespace is empty for the run's own.
	Namespace     string
	IsClusterWide bool
	// HasConditions is false if status.conditions is known to be no list.
	HasConditions bool
	// StateFields are the fields of the status that may sum it up in a word.
	StateFields []string
	// Child is a built-in kind of which each copy gets an object, if one is known.
	Child, ChildVersion string

	// companions applies the other objects of the sample's file, which the sample may need.
	companions []application
}

// Basename is the start of the copies' names.
func (s *sample) Basename() string { return strings.ToLower(cmp.Or(s.Name, "sample")) }

// candidate is an object in a file that could serve as a sample.
type candidate struct {
	*source.Object
	// file is the path on disk. place is the path in the project, if the object was looked for there.
	file, place string
	// inFile are all the objects of the file.
	inFile []*source.Object
	// definition and version are nil for a kind that the manifests do not define.
	definition *definition
	version    *version
	// content is the whole object.
	content map[string]any
}

func (d *drafter) candidatesIn(file string) ([]*candidate, error) {
	objects, err := readManifests(file)
	var found []*candidate
	for _, object := range objects {
		c := &candidate{Object: object, file: file, inFile: objects, definition: d.shipped.definitionOf(object)}
		if c.definition != nil {
			c.version = c.definition.served(object.GroupVersionKind().Version)
		}
		if err := json.Unmarshal(object.JSON(), &c.content); err != nil {
			return nil, object.At.Wrap(err)
		}
		found = append(found, c)
	}
	return found, err
}

// isValid reports whether the cluster would take the object, as far as required fields go, once an absent spec is made empty.
func (c *candidate) isValid() bool {
	if c.version == nil {
		return false
	}
	content := maps.Clone(c.content)
	if c.needsEmptySpec() {
		content["spec"] = map[string]any{}
	}
	return c.version.Schema.OpenAPIV3Schema.accepts(content)
}

func (c *candidate) needsEmptySpec() bool {
	return c.version != nil && c.content["spec"] == nil && slices.Contains(c.version.Schema.OpenAPIV3Schema.Required, "spec")
}

// isBlank reports whether the object is as kubebuilder scaffolds it, with a spec that is yet to be written.
func (c *candidate) isBlank() bool {
	spec, _ := c.content["spec"].(map[string]any)
	return len(spec) == 0 && len(c.version.Schema.OpenAPIV3Schema.Properties["spec"].Properties) > 0
}

var plainFileName = regexp.MustCompile(`^(sample|example|simple|basic|minimal|default|v\d+((alpha|beta)\d+)?)+$`)

// plainness ranks the examples of one kind. The one that shows the fewest features has the best chance on a bare cluster.
func (c *candidate) plainness() int {
	name := squashed(strings.TrimSuffix(filepath.Base(c.file), filepath.Ext(c.file)))
	hasPlainName := plainFileName.MatchString(strings.Replace(name, strings.ToLower(c.Kind), "", 1))
	words := squashed(c.place)
	fields := min(bytes.Count(c.JSON(), []byte(`":`)), 999)
	return pointsIf(c.version.Storage, 16000) + pointsIf(hasPlainName, 8000) +
		pointsIf(containsAny(words, "quickstart", "gettingstarted", "helloworld"), 4000) + pointsIf(len(c.inFile) == 1, 2000) +
		pointsIf(containsAny(words, "simple", "basic", "minimal"), 1000) - fields
}

func (d *drafter) chooseSamples() error {
	chosen, err := d.namedSamples()
	if err != nil {
		return err
	}
	if len(chosen) == 0 {
		chosen = oneOfEachKind(d.samplesIn(d.project))
	}
	if len(chosen) == 0 {
		d.samples = []*sample{d.askedSample()}
		return nil
	}
	owned := d.project.ownedKinds()
	for _, c := range chosen {
		s, err := d.newSample(c)
		if err != nil {
			return err
		}
		s.Child = certainChild(owned[c.Kind], c)
		s.ChildVersion = source.UsualAPIVersion(s.Child)
		d.samples = append(d.samples, s)
	}
	return nil
}

func (d *drafter) namedSamples() (chosen []*candidate, _ error) {
	for _, name := range d.options.Samples {
		found, err := d.samplesAt(name)
		if err != nil {
			return nil, err
		}
		for _, next := range found {
			if slices.ContainsFunc(chosen, func(c *candidate) bool { return c.TypeMeta == next.TypeMeta }) {
				return nil, next.At.Errorf("this is a second sample of %s: give one for each kind", next.Kind)
			}
			chosen = append(chosen, next)
		}
	}
	return chosen, nil
}

// samplesAt searches a folder as it would the project. Of a file it takes the last object, or the last of the operator's own kinds.
func (d *drafter) samplesAt(name string) ([]*candidate, error) {
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		folder, err := scanProject(name)
		if err != nil {
			return nil, err
		}
		found := oneOfEachKind(d.samplesIn(folder))
		if len(found) == 0 {
			return nil, fmt.Errorf("there is no valid object of the operator's kinds in %s: name a file", name)
		}
		return found, nil
	}
	found, err := d.candidatesIn(name)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("there are no objects in %s", name)
	}
	found = best(found, func(c *candidate) int { return pointsIf(c.definition != nil, 1) })
	return found[len(found)-1:], nil
}

// samplesIn returns the valid objects of the operator's kinds, from the likeliest place that has any.
func (d *drafter) samplesIn(p *project) []*candidate {
	var groups []string
	for _, definition := range d.shipped.definitions {
		groups = append(groups, definition.Spec.Group+"/")
	}
	var valid []*candidate
	for _, file := range p.yamlFiles {
		if strings.HasPrefix(path.Base(file), "kustomization.") || !containsAny(p.text(file), groups...) {
			continue
		}
		found, _ := d.candidatesIn(p.onDisk(file)) // a file that is no manifest, such as a chart's template, is no sample
		for _, c := range found {
			if c.isValid() {
				c.place = file
				valid = append(valid, c)
			}
		}
	}
	return best(valid, func(c *candidate) int {
		return pointsIf(!c.isBlank(), 4) + pointsIf(strings.Contains(c.place, "config/samples/"), 2) +
			pointsIf(containsAny(c.place, "sample", "example"), 1)
	})
}

// oneOfEachKind takes the plainest sample of each kind. From a gallery it takes only the kind with the most examples,
// because the others tend to need things that are installed apart.
func oneOfEachKind(candidates []*candidate) (chosen []*candidate) {
	var kinds []*definition
	byKind := map[*definition][]*candidate{}
	for _, c := range candidates {
		if byKind[c.definition] == nil {
			kinds = append(kinds, c.definition)
		}
		byKind[c.definition] = append(byKind[c.definition], c)
	}
	if slices.ContainsFunc(kinds, func(kind *definition) bool { return len(byKind[kind]) > mostSamplesOfAKind }) {
		kinds = best(kinds, func(kind *definition) int {
			hasStatus := byKind[kind][0].version.Subresources.Status != nil
			return len(byKind[kind]) + pointsIf(hasStatus, len(candidates))
		})[:1]
	}
	for _, kind := range kinds {
		chosen = append(chosen, best(byKind[kind], (*candidate).plainness)[0])
	}
	return chosen
}

func (d *drafter) askedSample() *sample {
	if len(d.shipped.definitions) == 0 {
		what := "the path of a file with one namespaced object that the operator reconciles (the manifests define no kind)"
		return &sample{Question: d.ask("SAMPLE", what), Namespace: d.processes[0].watched}
	}
	// The kind that users look at most has the most columns.
	kind := best(d.shipped.definitions, func(kind *definition) (columns int) {
		for _, v := range kind.Spec.Versions {
			columns = max(columns, len(v.AdditionalPrinterColumns))
		}
		return 2*columns + pointsIf(kind.isNamespaced(), 1)
	})[0]
	s := &sample{Kind: kind.Spec.Names.Kind, Name: kind.Spec.Names.Kind}
	s.Question = d.ask("SAMPLE", "the path of a file with one "+s.Kind+", of which the scenario makes copies")
	for _, v := range best(kind.Spec.Versions, func(v version) int { return pointsIf(v.Served, 2) + pointsIf(v.Storage, 1) }) {
		s.APIVersion = kind.Spec.Group + "/" + v.Name
		d.describe(s, kind, &v)
	}
	return s
}

// describe fills in what a sample's definition says of it.
func (d *drafter) describe(s *sample, kind *definition, v *version) {
	manager := d.processes[0]
	s.IsClusterWide = !kind.isNamespaced()
	if !s.IsClusterWide {
		s.Namespace = cmp.Or(manager.watched, d.shipped.onlyNamespaceOf(manager.workload, kind))
	}
	status := v.Schema.OpenAPIV3Schema.Properties["status"].Properties
	mayBe := func(field, schemaType string) bool { return cmp.Or(status[field].Type, schemaType) == schemaType }
	s.HasConditions = mayBe("conditions", "array")
	s.StateFields = slices.DeleteFunc([]string{"phase", "state"}, func(field string) bool { return !mayBe(field, "string") })
}

func (d *drafter) newSample(c *candidate) (*sample, error) {
	s := &sample{APIVersion: c.APIVersion, Kind: c.Kind, Path: d.fromScenario(c.file), Namespace: d.processes[0].watched, HasConditions: true}
	s.Name = unusedName(c.Kind, func(name string) bool {
		return slices.ContainsFunc(d.samples, func(other *sample) bool { return other.Name == name })
	})
	s.StateFields = []string{"phase"}
	if c.version != nil {
		d.describe(s, c.definition, c.version)
	}
	isBundle := slices.ContainsFunc(d.shipped.bundles, func(b bundle) bool { return d.fromScenario(b.path) == s.Path })
	skipped, hasCompanions := kindsToSkip(c.inFile, func(o *source.Object) bool { return o.Kind != c.Kind && d.shipped.turnOf(o) != never })
	if hasCompanions && !isBundle {
		// A sample finds its companions by name, in its own namespace.
		if slices.ContainsFunc(c.inFile, func(o *source.Object) bool { return o.Kind != c.Kind && o.Namespace == c.Namespace }) {
			s.Namespace = cmp.Or(s.Namespace, c.Namespace)
		}
		s.companions = []application{{s.Path, s.Namespace, skipped}}
	}
	text, err := userfile.Read(c.file)
	if err == nil && len(c.inFile) == 1 && !c.needsEmptySpec() && !bytes.Contains(text, []byte("{{")) {
		return s, nil
	}
	template, err := c.template()
	if err != nil {
		return nil, err
	}
	saved, err := d.saveBeside(s.Basename(), []byte(template), ownfile.Private) // the sample may hold a password
	s.Path = d.fromScenario(saved)
	return s, err
}

// template returns the object alone, as an object template, for a sample whose own file cannot serve as one.
func (c *candidate) template() (string, error) {
	object, err := userfile.Parser{}.ParseOne(c.file, c.JSON())
	if err != nil {
		return "", err
	}
	if c.needsEmptySpec() {
		object.Put("spec", &userfile.Node{Kind: userfile.Map})
	}
	text, err := object.YAML()
	return withoutActions(string(text)), err
}

// certainChild picks, from the kinds that a controller owns, one that every object gets. Most of the others are optional.
func certainChild(owned []string, c *candidate) string {
	workloads := []string{"Deployment", "StatefulSet", "DaemonSet"}
	if bytes.Contains(c.JSON(), []byte(`"containers":`)) { // without a pod template, a Job or a Pod is usually a chore
		workloads = append(workloads, "Job", "CronJob", "Pod")
	}
	if len(owned) > 1 {
		owned = slices.DeleteFunc(slices.Clone(owned), func(kind string) bool { return !slices.Contains(workloads, kind) })
	}
	if len(owned) != 1 || source.UsualAPIVersion(owned[0]) == "" {
		return ""
	}
	return owned[0]
}
