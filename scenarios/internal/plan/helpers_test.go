package plan

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

type probeConfig struct {
	Namespace     string        `json:"namespace"`
	LabelSelector string        `json:"labelSelector"`
	Timeout       time.Duration `json:"timeout"`
	Count         int           `json:"count" limit:"nonzero"`
	Hosts         []string      `json:"hosts"`
}

func (c probeConfig) Validate() error {
	if c.Count < 0 {
		return errors.New("count is negative")
	}
	return nil
}

func (c probeConfig) Needs() (needs framework.Needs) {
	for _, host := range c.Hosts {
		needs.Skips = append(needs.Skips, framework.Skip{Reason: host})
	}
	return needs
}

// startOnly and probe are never run: the loader only describes them.
type startOnly struct{ framework.Measurement }

type probe struct{ fold.Fold[probeConfig] }

// Adjust lets a gather change everything but the selector.
func (probe) Adjust(start, next probeConfig) (probeConfig, error) {
	if next.LabelSelector != start.LabelSelector {
		return start, errors.New("labelSelector cannot change at a gather")
	}
	return next, nil
}

func testMethods() []framework.Method {
	metrics := []framework.MetricInfo{{Name: "lag", Unit: reports.Seconds, Distribution: true}, {Name: "valid", Unit: reports.Count}}
	build := func() probe { return probe{} }
	return []framework.Method{
		fold.Define[probeConfig](framework.Method{Name: "Latency", Metrics: metrics, NeedsStart: true, Actions: []string{Stop}}, build),
		fold.Define[probeConfig](framework.Method{Name: "Wait", SingleCall: true}, build),
		framework.Define(framework.Method{Name: "Count", Metrics: metrics[1:]}, func(probeConfig) startOnly { return startOnly{} }),
		fold.Define[probeConfig](framework.Method{Name: "Timer", Metrics: metrics, NeedsStart: true, Actions: []string{Start, Stop}}, build),
		{Name: "Cloud", Skip: "it needs a cloud"},
	}
}

type files map[string]string

const (
	strict = "apiVersion: plimsoll/v1\n"
	paced  = "tuningSets: [{name: fast, qpsLoad: {qps: 5}}]\n"
	pod    = "apiVersion: v1\nkind: Pod\nmetadata: {name: {{.Name}}}\nspec:\n  containers: [{name: c, image: pause}]\n"
)

// phase is a step that wants count copies of o.yaml.
func phase(count, fill string) string {
	return "- phases: [{namespaceRange: {min: 1, max: 1}, replicasPerNamespace: " + count +
		", tuningSet: fast, objectBundle: [{basename: web, objectTemplatePath: o.yaml, templateFillMap: {" + fill + "}}]}]\n"
}

func (f files) write(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "мой тест")
	for name, text := range f {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// load reads s.yaml.
func (f files) load(t testing.TB, options Options) (*Scenario, error) {
	t.Helper()
	dir := f.write(t)
	if options.Methods == nil {
		options.Methods = testMethods()
	}
	if _, ok := f["overrides.yaml"]; ok {
		options.Overrides = []string{filepath.Join(dir, "overrides.yaml")}
	}
	return Load(filepath.Join(dir, "s.yaml"), options)
}

func (f files) mustLoad(t testing.TB, options Options) *Scenario {
	t.Helper()
	s, err := f.load(t, options)
	if err != nil {
		t.Fatal(err)
	}
	return s
}
