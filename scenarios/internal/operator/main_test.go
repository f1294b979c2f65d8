package operator_test

import (
	"encoding/json"
	"errors"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/scenarios"
	"github.com/plimsoll/plimsoll/scenarios/internal/operator"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, asOperator) {
		log.Fatal(runOperator())
	}
	testcluster.RunAtOnce(16)
	testcluster.Main(m)
}

// files are the texts of a project, by path.
type files map[string]string

// drafted is a project with its scenario.
type drafted struct {
	*WithT
	dir, path, text string
	questions       []string
}

func (f files) write(t *testing.T) (dir string) {
	dir = t.TempDir()
	for name, text := range f {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// draft writes a project and its scenario. Without config/default, the manifests are in install.yaml.
func draft(t *testing.T, project files) *drafted {
	t.Helper()
	d := &drafted{WithT: NewWithT(t), dir: project.write(t)}
	d.path = filepath.Join(d.dir, "scale.yaml")
	options := operator.Options{Path: d.path, Project: d.dir}
	if _, isBundle := project["install.yaml"]; isBundle {
		options.From = []string{filepath.Join(d.dir, "install.yaml")}
	}
	written, err := operator.Write(options)
	d.Expect(err).NotTo(HaveOccurred())
	for _, question := range written.Questions {
		d.questions = append(d.questions, question.Variable)
	}
	text, err := os.ReadFile(d.path)
	d.Expect(err).NotTo(HaveOccurred())
	d.text = string(text)
	return d
}

func (d *drafted) load(set ...string) (*scenarios.Scenario, error) {
	return scenarios.Load(d.path, scenarios.LoadOptions{Set: set, BeforeBuild: true})
}

// steps returns the value of a key, such as process, in each step of the loaded scenario that has it.
func (d *drafted) steps(key string, set ...string) (found []any) {
	scenario, err := d.load(set...)
	d.Expect(err).NotTo(HaveOccurred(), d.text)
	text, err := scenario.Render("json")
	d.Expect(err).NotTo(HaveOccurred())
	var rendered struct{ Setup, Steps []map[string]any }
	d.Expect(json.Unmarshal(text, &rendered)).To(Succeed())
	for _, step := range append(rendered.Setup, rendered.Steps...) {
		if value, has := step[key]; has {
			found = append(found, value)
		}
	}
	return found
}

// have matches a map that has these keys with these values, and maybe others.
func have(text string) OmegaMatcher {
	var wanted map[string]any
	if err := yaml.Unmarshal([]byte(text), &wanted); err != nil {
		panic(err)
	}
	var matchers []OmegaMatcher
	for key, value := range wanted {
		matchers = append(matchers, HaveKeyWithValue(key, Equal(value)))
	}
	return And(matchers...)
}

func documents(texts ...string) string { return strings.Join(texts, "\n---\n") }

// deployment returns one whose pod has a spec.
func deployment(name, podSpec string) string {
	return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: " + name + ", namespace: shop}, spec: {selector: {matchLabels: {app: " + name + "}},\n" +
		" template: {metadata: {labels: {app: " + name + "}}, spec: " + podSpec + "}}}"
}

// definition returns a CRD of the group example.com.
func definition(kind, scope, schema string) string {
	plural := strings.ToLower(kind) + "s"
	return "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: " + plural + ".example.com},\n" +
		" spec: {group: example.com, scope: " + scope + ", names: {kind: " + kind + ", plural: " + plural + "},\n" +
		"  versions: [{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: " + schema + "}}]}}"
}

const (
	anySchema   = "{type: object, x-kubernetes-preserve-unknown-fields: true}"
	thingSample = "{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: {size: 1}}"
)

// bundle returns a project that has a program, a sample of Thing, and these objects beside that kind's CRD.
func bundle(objects ...string) files {
	return files{
		"install.yaml":              documents(append(objects, definition("Thing", "Namespaced", anySchema))...),
		"config/samples/thing.yaml": thingSample,
		"bin/manager":               "",
	}
}
