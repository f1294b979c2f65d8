package operator

import (
	_ "embed"
	"slices"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

//go:embed scenario.tmpl
var scenarioTemplate string

// view is what scenario.tmpl is given.
type view struct {
	// Project is the way from the scenario to the project's root.
	Project string
	// Namespaces and Accounts are those that the scenario must make itself.
	Namespaces []string
	Accounts   []types.NamespacedName
	// Before and After are applied before and after the processes start. After ends with the samples' companions.
	Before, After []application
	Manager       *process
	Processes     []*process
	Samples       []*sample
	// EntersPods says that the manager may run commands in pods, which fails once a simulated pod is ready.
	EntersPods bool
}

// application is an apply step.
type application struct {
	Path, Namespace string
	SkipKinds       []string
}

func (d *drafter) applications(t turn) (steps []application) {
	for _, b := range d.shipped.bundles {
		skipped, applies := kindsToSkip(b.objects, func(o *source.Object) bool { return d.shipped.turnOf(o) == t })
		if applies {
			steps = append(steps, application{d.fromScenario(b.path), d.shipped.home, skipped})
		}
	}
	return steps
}

func (d *drafter) view() view {
	v := view{
		Project: d.fromScenario(d.project.root), Before: d.applications(beforeStart), After: d.applications(afterStart),
		Manager: d.processes[0], Processes: d.processes, Samples: d.samples,
		EntersPods: len(d.shipped.grants(d.processes[0].workload, "", "pods/exec")) > 0,
	}
	var sampleNamespaces []string
	for _, s := range d.samples {
		sampleNamespaces = append(sampleNamespaces, s.Namespace)
		v.After = append(v.After, s.companions...)
	}
	v.Namespaces = d.shipped.missingNamespaces(sampleNamespaces...)
	for _, p := range d.processes {
		account := p.inNamespace(p.workload.account())
		if account.Name != "default" && !d.shipped.has("ServiceAccount", account.Name) && !slices.Contains(v.Accounts, account) {
			v.Accounts = append(v.Accounts, account)
		}
	}
	return v
}

func (d *drafter) render() (string, error) {
	functions := template.FuncMap{"scalar": scalar, "quoted": quoted, "list": list, "lines": block, "required": required}
	var text strings.Builder
	err := template.Must(template.New("scenario").Delims("<%", "%>").Funcs(functions).Parse(scenarioTemplate)).Execute(&text, d.view())
	return text.String(), err
}
