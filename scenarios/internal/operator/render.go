package operator

import (
	_ "embed"
	"strconv"
	"strings"
	"text/template"

	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

//go:embed scenario.tmpl
var scenarioTemplate string

// view is what scenario.tmpl is given.
type view struct {
	Home string
	// Namespaces are those that the scenario must make itself.
	Namespaces []string
	// Before and After are applied before and after the processes start.
	Before, After []application
	Manager       *process
	Processes     []*process
	Samples       []*sample
	// EntersPods says that the manager may run commands in pods, which fails once a simulated pod is ready.
	EntersPods bool
}

// application is an apply step.
type application struct {
	Path      string
	SkipKinds []string
}

func (d *drafter) applications(t turn) (steps []application) {
	for _, b := range d.shipped.bundles {
		skipped, applies := kindsToSkip(b.objects, func(o *source.Object) bool { return d.shipped.turnOf(o) == t })
		if applies {
			steps = append(steps, application{d.fromScenario(b.path), skipped})
		}
	}
	return steps
}

func (d *drafter) render() (string, error) {
	var sampleNamespaces []string
	for _, s := range d.samples {
		sampleNamespaces = append(sampleNamespaces, s.Namespace)
	}
	functions := template.FuncMap{
		"scalar": scalar, "list": list, "lines": block, "required": required, "quote": strconv.Quote,
		"cel": func(text string) string { return withoutActions(strconv.Quote(text)) },
	}
	var text strings.Builder
	err := template.Must(template.New("scenario").Delims("<%", "%>").Funcs(functions).Parse(scenarioTemplate)).Execute(&text, view{
		Home: d.shipped.home, Namespaces: d.shipped.missingNamespaces(sampleNamespaces...),
		Before: d.applications(beforeStart), After: d.applications(afterStart),
		Manager: d.processes[0], Processes: d.processes, Samples: d.samples,
		EntersPods: len(d.shipped.grants(d.processes[0].workload, "", "pods/exec")) > 0,
	})
	return text.String(), err
}
