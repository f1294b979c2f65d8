package runner_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/reports"
)

var (
	mapNames   = framework.NewView(func(m *corev1.ConfigMap) string { return m.Name })
	mapsMetric = framework.MetricInfo{Name: "made", Unit: reports.Count}
)

type mapsConfig struct {
	Namespace string `json:"namespace"`
}

func (c mapsConfig) query() framework.Query {
	return framework.Query{Namespace: c.Namespace, LabelSelector: "counted"}
}

// madeMaps counts the ConfigMaps that were made.
type madeMaps struct{ made int }

func (m *madeMaps) Attach(sources *fold.Sources, config mapsConfig) error {
	fold.Watch(sources, mapNames, config.query(), func(c fold.Change[string]) {
		if c.Old == nil {
			m.made++
		}
	})
	return nil
}

func (m *madeMaps) Write(sheet *fold.Sheet, _ mapsConfig) {
	sheet.Max(mapsMetric.Of(float64(m.made), 1))
}

// fragile panics at its first event, and would pass regardless.
type fragile struct{}

func (fragile) Attach(sources *fold.Sources, config mapsConfig) error {
	fold.Watch(sources, mapNames, config.query(), func(fold.Change[string]) { panic("oops") })
	return nil
}

func (fragile) Write(sheet *fold.Sheet, _ mapsConfig) { sheet.Decide("", reports.Pass, "") }

func (b *bench) addMaps() {
	b.methods = append(b.methods,
		fold.Define(framework.Method{Name: "Maps", Metrics: []framework.MetricInfo{mapsMetric}}, func() *madeMaps { return &madeMaps{} }),
		fold.Define(framework.Method{Name: "Fragile"}, func() fragile { return fragile{} }))
}

func (b *bench) makeCountedMap() {
	b.create("v1/configmaps", b.ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {counted: yes-it-is}}}")
}

func TestAMeasurementIsReadAfterTheWaitsBesideIt(t *testing.T) {
	b := newBench(t)
	b.addMaps()
	b.probes["wait"] = b.makeCountedMap
	b.run(head+`steps:
- measurements: [{method: Maps, params: {action: start, namespace: $NS}}]
- measurements: [{method: Maps, params: {action: gather}, expect: [made == 1]}, {method: Probe, params: {name: wait}}]
`, reports.Pass)
}

func TestTheNextStepDoesNotWaitForAProofButTheVerdictDoes(t *testing.T) {
	b := newBench(t)
	b.addMaps()
	proxy := faultproxy.New(t, b.cluster.Config())
	b.options.Cluster = reached{b.cluster, proxy.Config()}
	hide := func() {
		proxy.StallAllWatches()
		b.makeCountedMap()
		b.must(b.resource("v1/configmaps", b.ns).Delete(t.Context(), "a", metav1.DeleteOptions{}))
	}
	// No proof can be had until the last step has healed the watches.
	report := b.run(head+"steps:\n- measurements: [{method: Maps, params: {action: start, namespace: $NS}}]\n"+b.probe(hide)+
		"- {name: count, measurements: [{method: Maps, params: {action: gather}, expect: [made == 0]}]}\n"+
		b.probe(func() { proxy.Heal(); proxy.CutWatches() }), reports.Inconclusive, `step "count"`, "seen only after")
	b.gathered(report, "Probe#1:pass Maps#1:inconclusive=0 or more Probe#2:pass")
}

func TestAPanicInAHandlerLeavesAnInconclusiveResultWithItsStack(t *testing.T) {
	b := newBench(t)
	b.addMaps()
	tornDown := false
	report := b.run(head+"measurements: [{method: Fragile, params: {namespace: $NS}}]\nsteps:\n"+b.probe(b.makeCountedMap)+
		"teardown:\n"+b.probe(func() { tornDown = true }), reports.Inconclusive, "panic: oops")
	b.mentions(strings.Join(report.Measurements[1].Notes, "\n"), "measure_test.go")
	if !tornDown {
		t.Error("the run did not end as usual")
	}
}
