package apiserver

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/scrape"
	"github.com/plimsoll/plimsoll/reports"
)

const usageName = "ControlPlaneUsage"

var componentLabels = []framework.Label{{
	Name:   "component",
	Values: []string{string(clusters.APIServer), string(clusters.ControllerManager), string(clusters.Scheduler)},
}}

var (
	cpuSecondsMetric = framework.MetricInfo{
		Name: "cpu.seconds", Unit: reports.Seconds, Better: reports.Lower,
		Labels: componentLabels,
		Doc:    "CPU time since the start, by the label component: apiserver, controller-manager or scheduler.",
	}
	cpuMeanMetric = framework.MetricInfo{
		Name: "cpu.mean", Unit: reports.Cores, Better: reports.Lower,
		Labels: componentLabels,
		Doc:    "CPU time over elapsed time, by component.",
	}
	cpuMaxMetric = framework.MetricInfo{
		Name: "cpu.max", Unit: reports.Cores, Better: reports.Lower,
		Labels: componentLabels,
		Doc:    "The highest mean between two scrapes at least a second apart, by component.",
	}
	memoryMetric = framework.MetricInfo{
		Name: "memory.max", Unit: reports.Bytes, Better: reports.Lower,
		Labels: componentLabels,
		Doc:    "The most resident memory at any scrape, by component.",
	}
	restartsMetric = framework.MetricInfo{
		Name: "restarts", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Labels: componentLabels,
		Doc:    "Restarts, by component. Several between two scrapes count as one.",
	}
)

// UsageConfig is the params of ControlPlaneUsage.
type UsageConfig struct {
	Period time.Duration `json:"period" default:"30s" min:"0" doc:"Time between scrapes."`
}

// Validate reports what is wrong with the config.
func (c UsageConfig) Validate() error { return params.Validate(c) }

func usageMethod() framework.Method {
	return fold.Define[UsageConfig](framework.Method{
		Name:     usageName,
		Summary:  "Measures the CPU and memory of the API server, the controller manager and the scheduler.",
		PassRule: "Each component that could be read at start can be read at gather.",
		Metrics:  []framework.MetricInfo{cpuSecondsMetric, cpuMeanMetric, cpuMaxMetric, memoryMetric, restartsMetric},
	}, func() *usage { return &usage{} })
}

// NewUsage returns ControlPlaneUsage, not yet started. Its Start fails if no component can be read.
func NewUsage(config UsageConfig) *fold.Measurement[UsageConfig] {
	return fold.New(usageName, config, &usage{})
}

func components() []clusters.Component {
	return []clusters.Component{clusters.APIServer, clusters.ControllerManager, clusters.Scheduler}
}

type usage struct {
	poll   *fold.Source
	totals []scrape.Totals // as in components
	unread []string
}

func (m *usage) Attach(sources *fold.Sources, config UsageConfig) error {
	*m = usage{totals: make([]scrape.Totals, len(components()))}
	probe := scrape.Components(sources.Env(), cmp.Or(config.Period, defaultPeriod), nil, components()...)
	m.poll = fold.Poll(sources, probe, func(r fold.Reading[scrape.Round]) {
		m.unread = append(m.unread, r.Value.Unread...)
		for i, name := range components() {
			isOfAnother := func(page scrape.Page) bool { return page.Target != string(name) }
			m.totals[i].Add(slices.DeleteFunc(slices.Clone(r.Value.Pages), isOfAnother)...)
		}
	})
	return nil
}

func (m *usage) Write(sheet *fold.Sheet, _ UsageConfig) {
	for _, why := range m.unread {
		sheet.Notef("not measured: %s", why)
	}
	for i, name := range components() {
		if t := &m.totals[i]; t.GivesCPU || t.MemoryPeak > 0 {
			writeUsage(sheet.From(m.poll).With("component", string(name)), name, t)
		} else if t.Scrapes > 0 {
			sheet.Notef("not measured: %s gives no process metrics", name)
		}
	}
	if sheet.Has(cpuSecondsMetric.Name) {
		sheet.Decide("", reports.Pass, "")
	} else {
		sheet.Doubt("no component gives process metrics")
	}
}

func writeUsage(sheet *fold.Sheet, name clusters.Component, t *scrape.Totals) {
	cpu := cpuSecondsMetric.Of(t.CPUSeconds, t.Scrapes)
	if t.Restarts > 0 {
		cpu = cpu.Between(t.CPUSeconds, math.Inf(1))
		sheet.Notef("%s", lostToRestart(string(name), t))
	}
	sheet.Count(cpu)
	if t.Watched > 0 {
		mean := t.CPUSeconds / t.Watched.Seconds()
		sheet.Mean(cpuMeanMetric.Of(mean, t.Scrapes))
		sheet.Max(cpuMaxMetric.Of(max(t.CPUPeak, mean), t.Scrapes))
	}
	if t.MemoryPeak > 0 {
		sheet.Max(memoryMetric.Of(t.MemoryPeak, t.Scrapes))
		sheet.Series(framework.MetricInfo{Name: "memory", Unit: reports.Bytes}, &t.Memory)
	} else {
		sheet.Notef("not measured: the memory of the %s, which a program for macOS gives only if it was built with cgo", name)
	}
	sheet.Count(restartsMetric.Of(float64(t.Restarts), t.Scrapes))
	if t.Processes > 1 {
		sheet.Notef("%d replicas of the %s answered: their CPU time is added up", t.Processes, name)
	}
}
