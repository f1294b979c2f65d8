package scrape

import (
	"fmt"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters/endpoint"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/exposition"
)

const (
	startTime = "process_start_time_seconds"
	cpuTime   = "process_cpu_seconds_total"
	memory    = "process_resident_memory_bytes"
	// maxSamples bounds what is kept of one page.
	maxSamples = 1_000_000
)

// Request says what is read of each page.
type Request struct {
	Families []Family
	// UTF8Names is as in [exposition.Request].
	UTF8Names bool
}

func (r Request) accept() string { return exposition.Request{UTF8Names: r.UTF8Names}.Accept() }

// parse reads the wanted families of a page. If the page makes no sense, the error is an [exposition.Error].
func (r Request) parse(body endpoint.Body) (Page, error) {
	names := map[string]bool{startTime: true, cpuTime: true, memory: true}
	collectors := map[string][]*collector{}
	var all []*collector
	for _, family := range r.Families {
		c := &collector{Family: family, values: map[string]exposition.Sample{}, histograms: map[string]*parts{}}
		all = append(all, c)
		for _, name := range []string{family.Name, family.Name + "_bucket", family.Name + "_count"} {
			names[name] = true
			collectors[name] = append(collectors[name], c)
		}
	}
	page := Page{Series: map[string]Series{}}
	samples := 0
	request := exposition.Request{Names: names, UTF8Names: r.UTF8Names}
	err := request.Read(body, exposition.FormatOf(body.ContentType), func(sample exposition.Sample) error {
		samples += 1 + len(sample.Buckets)
		if samples > maxSamples {
			return fmt.Errorf("%s: there are over %d samples", sample.Name, maxSamples)
		}
		page.noteProcess(sample)
		return collect(collectors[sample.Name], all, sample)
	})
	if isWebPage(body, err) {
		return Page{}, fmt.Errorf("the answer is %s, and has none of the metrics that are needed", body.ContentType)
	}
	if err != nil {
		return Page{}, err
	}
	for _, c := range all {
		if err := c.addTo(&page); err != nil {
			return Page{}, err
		}
	}
	return page, nil
}

// isWebPage tells a wrong address from a page of metrics with a fault in it.
func isWebPage(body endpoint.Body, err error) bool {
	fault, ok := errs.As[*exposition.Error](err)
	return ok && fault.Line == 1 && (strings.Contains(body.ContentType, "html") || strings.Contains(body.ContentType, "json"))
}

// noteProcess takes the first of each figure that a process gives of itself.
func (p *Page) noteProcess(sample exposition.Sample) {
	var figure *float64
	switch sample.Name {
	case startTime:
		figure = &p.Started
	case cpuTime:
		figure = &p.CPUSeconds
	case memory:
		figure = &p.MemoryBytes
	}
	if figure != nil && *figure == 0 && isCount(sample.Value) {
		*figure = sample.Value
	}
}

// collect gives a sample to the collectors that want it, and holds all of them to MaxSeries.
func collect(wanting, all []*collector, sample exposition.Sample) error {
	for _, c := range wanting {
		if err := c.add(sample); err != nil {
			return err
		}
	}
	labelSets := 0
	for _, c := range all {
		if c.By == nil {
			labelSets += max(len(c.values), len(c.histograms))
		}
	}
	if labelSets > MaxSeries {
		return fmt.Errorf("%s: %w", wanting[0].Name, ErrTooMany)
	}
	return nil
}
