// Package kubebuilder writes a scenario for an operator whose project is laid out as kubebuilder does it.
package kubebuilder

import (
	"cmp"
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

//go:embed scenario.tmpl
var scenarioTemplate string

// project is what the scenario needs to know. Its paths start from the scenario's folder.
type project struct {
	Manifests, Program string
	// Package is empty if the manager's source was not found.
	Package string
	// These two are NAMESPACE/NAME, or empty if the manifests have none.
	ServiceAccount, WebhookService string

	Sample, APIVersion, Kind string
	Namespaced               bool

	source string
}

// Takes reports whether the manager has a flag. With no source to look in, it has those of the scaffold.
func (p project) Takes(flag string) bool {
	if p.source == "" {
		return flag == "metrics-bind-address" || flag == "health-probe-bind-address"
	}
	return strings.Contains(p.source, `"`+flag+`"`)
}

// document has the keys that are read of any of the project's files.
type document struct {
	APIVersion, Kind string
	Metadata         struct{ Name string }
	Spec             struct {
		Group, Scope string
		Names        struct{ Kind string }
	}
	Namespace, NamePrefix, NameSuffix string
	Resources, Bases                  []string
}

// layout finds files in a project, and names them for a scenario.
type layout struct {
	root string
	// fromScenario leads from the scenario's folder to root.
	fromScenario string
}

// Scenario returns the text of a scenario that is to be saved at path, for the project in root.
func Scenario(root, path string) (string, error) {
	absoluteRoot, rootErr := filepath.Abs(root)
	dir, dirErr := filepath.Abs(filepath.Dir(path))
	fromScenario, err := filepath.Rel(dir, absoluteRoot)
	if err := errors.Join(rootErr, dirErr, err); err != nil {
		return "", err
	}
	l := layout{root, fromScenario}
	p := project{Manifests: l.name("config/crd/bases"), Program: l.name("bin/manager")}
	if err := cmp.Or(l.findSample(&p), l.findDeployed(&p)); err != nil {
		return "", err
	}
	for _, dir := range []string{".", "cmd"} {
		if source, err := os.ReadFile(filepath.Join(root, dir, "main.go")); err == nil {
			p.Package, p.source = l.name(dir), string(source)
		}
	}
	var text strings.Builder
	err = template.Must(template.New("scenario").Delims("<%", "%>").Parse(scenarioTemplate)).Execute(&text, p)
	return text.String(), err
}

// name gives a path in the project as seen from the scenario. It starts with a dot, so that the go command takes it for a path.
func (l layout) name(path string) string {
	path = filepath.ToSlash(filepath.Join(l.fromScenario, path))
	if path == "." || strings.HasPrefix(path, "..") {
		return path
	}
	return "./" + path
}

// read returns the documents of the files that match a pattern, by file and in order of name.
func (l layout) read(pattern string) (files []string, documents [][]document, err error) {
	files, _ = fs.Glob(os.DirFS(l.root), pattern) // the patterns are valid
	for _, file := range files {
		path := filepath.Join(l.root, file)
		data, err := userfile.Read(path)
		if err != nil {
			return nil, nil, err
		}
		nodes, err := userfile.Parser{}.Parse(path, data)
		if err != nil {
			return nil, nil, err
		}
		nodes = slices.DeleteFunc(nodes, (*userfile.Node).IsNull)
		inFile := make([]document, len(nodes))
		for i, node := range nodes {
			// A sample's own spec may use these keys for something else.
			_ = (&userfile.Decoder{Warn: func(error) {}}).Decode(node, &inFile[i])
		}
		documents = append(documents, inFile)
	}
	return files, documents, nil
}

// findSample takes the first file that holds one object of a kind that the project defines.
func (l layout) findSample(p *project) error {
	_, definitions, err := l.read("config/crd/bases/*.y*ml")
	if err != nil {
		return err
	}
	if len(definitions) == 0 {
		return errors.New("config/crd/bases has no CustomResourceDefinition: " +
			"run this in the root of a kubebuilder project, after `make manifests`")
	}
	files, samples, err := l.read("config/samples/*.y*ml")
	if err != nil {
		return err
	}
	for i, sample := range samples {
		for _, definition := range slices.Concat(definitions...) {
			if len(sample) == 1 && definition.defines(sample[0]) {
				p.Sample = l.name(files[i])
				p.APIVersion, p.Kind = sample[0].APIVersion, sample[0].Kind
				p.Namespaced = definition.Spec.Scope != "Cluster"
				return nil
			}
		}
	}
	return errors.New("config/samples has no file with one object of the project's own kinds: add one, as the scenario makes copies of it")
}

// defines reports whether d is the CustomResourceDefinition of an object's kind.
func (d document) defines(object document) bool {
	return object.Kind == d.Spec.Names.Kind && strings.HasPrefix(object.APIVersion, d.Spec.Group+"/")
}

// findDeployed works out the names that the default kustomization gives. Without one, only the definitions are installed.
func (l layout) findDeployed(p *project) error {
	_, found, err := l.read("config/default/kustomization.y*ml")
	if err != nil || len(slices.Concat(found...)) == 0 {
		return err
	}
	kustomization := slices.Concat(found...)[0]
	p.Manifests = l.name("config/default")
	p.ServiceAccount, err = l.deployedName(kustomization, "rbac", "ServiceAccount")
	if err != nil {
		return err
	}
	p.WebhookService, err = l.deployedName(kustomization, "webhook", "Service")
	return err
}

// deployedName returns NAMESPACE/NAME for the object of a kind in config/FOLDER, or nothing if the kustomization deploys none.
func (l layout) deployedName(kustomization document, folder, kind string) (string, error) {
	if !slices.Contains(slices.Concat(kustomization.Resources, kustomization.Bases), "../"+folder) {
		return "", nil
	}
	_, found, err := l.read("config/" + folder + "/service*.y*ml")
	for _, object := range slices.Concat(found...) {
		if object.Kind == kind {
			name := kustomization.NamePrefix + object.Metadata.Name + kustomization.NameSuffix
			return cmp.Or(kustomization.Namespace, "system") + "/" + name, nil
		}
	}
	return "", err
}
