package telemetry

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/scrape"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	scrapeName = "Scrape"
	// maxCharts keeps a gauge with many label sets from filling the report with timelines.
	maxCharts = 20
)

var unseenMetric = framework.MetricInfo{
	Name: "unseen", Unit: reports.Seconds, Better: reports.Lower,
	Doc: "Time whose counts are lost, as from the last scrape to a crash.",
}

// ScrapeConfig is the params of Scrape.
type ScrapeConfig struct {
	Target
	Path    string        `json:"path"    doc:"For a process or pods. Default: /metrics."`
	Metrics []string      `json:"metrics" doc:"The names of counters, gauges and histograms. Required."`
	By      []string      `json:"by"      doc:"The labels to keep. The others are summed away, and an empty list keeps none. Default: all are kept."`
	Period  time.Duration `json:"period"  default:"1s for a process, and else 10s" min:"0" doc:"Time between scrapes."`
}

// Validate reports all that is wrong with the config.
func (c ScrapeConfig) Validate() error {
	problems := []error{c.Target.Validate(), params.Validate(c)}
	if len(c.Metrics) == 0 {
		problems = append(problems, errors.New("metrics is required"))
	}
	for i, name := range c.Metrics {
		if base, isBucket := strings.CutSuffix(name, "_bucket"); isBucket {
			problems = append(problems, fmt.Errorf("metrics has %s: name the histogram, %s", name, base))
		} else if !model.MetricNameRE.MatchString(name) {
			problems = append(problems, fmt.Errorf("metrics has %q, which is no metric's name", name))
		} else if slices.Contains(c.Metrics[:i], name) {
			problems = append(problems, fmt.Errorf("metrics has %s twice", name))
		}
	}
	if c.Path != "" && (c.Port == "" || !strings.HasPrefix(c.Path, "/")) {
		problems = append(problems, errors.New("path is only for a process or pods, and begins with /"))
	}
	return errors.Join(problems...)
}

// HasMetric reports whether a name is that of one of the config's metrics, or of a figure of one.
func (c ScrapeConfig) HasMetric(name string) bool {
	family, _, _ := strings.Cut(name, ".")
	return slices.Contains(c.Metrics, family)
}

func scrapeMethod() framework.Method {
	return fold.Define[ScrapeConfig](framework.Method{
		Name: scrapeName,
		Summary: "Follows Prometheus metrics of a process, a URL, a control-plane component or pods. It needs no " +
			"Prometheus.",
		PassRule: "Each metric was served, and no counts were lost.",
		Metrics: []framework.MetricInfo{unseenMetric, {
			Name: "*",
			Doc: "For a counter NAME.increase and NAME.rate, for a gauge NAME, NAME.min and NAME.max, " +
				"and for a histogram NAME.p50, .p90, .p99, .max and NAME.count.",
		}},
	}, func() *scraper { return &scraper{} })
}

// NewScrape returns a measurement that has yet to be started.
func NewScrape(config ScrapeConfig) *fold.Measurement[ScrapeConfig] {
	return fold.New(scrapeName, config, &scraper{})
}

// gauge is the history of one sum of a gauge's series.
type gauge struct {
	scrape.Series
	min, max float64
	samples  int
	// round is the number of the latest round that had the gauge.
	round    int
	timeline *reports.Timeline
}

type scraper struct {
	by     []string
	poll   *fold.Source
	totals scrape.Totals
	gauges map[string]*gauge
	// labels are the names of all that were seen.
	labels map[string]bool

	rounds       int
	began, ended time.Time
	unseen       time.Duration
	// replicas counts the instances that answered in the first round.
	replicas int
	// servers counts the live API servers, if the target is the API server and they can be counted.
	servers int
	// refusal is why there are no figures at all.
	refusal string
}

func (m *scraper) Attach(sources *fold.Sources, config ScrapeConfig) error {
	*m = scraper{by: config.By, gauges: map[string]*gauge{}, labels: map[string]bool{}}
	sources.Env().Redactor().AddNamed("url", config.URL)
	var families []scrape.Family
	for _, name := range config.Metrics {
		families = append(families, scrape.Family{Name: name})
	}
	period, path := 10*time.Second, cmp.Or(config.Path, "/metrics")
	if config.Process != "" {
		period = time.Second
	} else if config.URL != "" {
		path = ""
	}
	probe := scrape.Follow(sources.Env(), cmp.Or(config.Period, period), families, config.Target, path)
	probe.Cumulative = false // a gauge's peak may lie in a failed scrape
	m.poll = fold.Poll(sources, probe, m.onRound)
	return nil
}

func (m *scraper) onRound(r fold.Reading[scrape.Round]) {
	round := r.Value
	m.totals.Add(round.LastPages...)
	m.totals.Add(round.Pages...)
	m.totals.Forget(round.Ended)
	if r.Err != nil {
		return
	}
	m.rounds++
	if m.rounds == 1 {
		m.began = r.At
		m.replicas = len(round.Pages)
		m.refusal = strings.Join(round.Unread, "; ")
	}
	m.ended = r.At
	m.unseen = round.Unseen
	m.servers = round.Servers
	for _, g := range m.sumGauges(round.Pages) {
		g.sample(r.At)
	}
	if m.totals.Len()+len(m.gauges) > scrape.MaxSeries {
		m.refusal = "over the run, " + scrape.ErrTooMany.Error()
		m.poll.Stop()
	}
}

// sumGauges sets each gauge that is in a round's pages to the sum of its series, and returns those gauges.
// It also notes the labels of every series.
func (m *scraper) sumGauges(pages []scrape.Page) (inRound []*gauge) {
	for _, page := range pages {
		for _, key := range slices.Sorted(maps.Keys(page.Series)) {
			s := page.Series[key]
			for label := range s.Labels {
				m.labels[label] = true
			}
			if s.Kind != scrape.KindGauge {
				continue
			}
			g := m.gaugeOf(m.grouped(s))
			if g.round != m.rounds {
				g.round = m.rounds
				g.Value = 0
				inRound = append(inRound, g)
			}
			g.Value += s.Value
		}
	}
	return inRound
}

func (m *scraper) gaugeOf(s scrape.Series) *gauge {
	key := s.Key()
	if m.gauges[key] == nil {
		g := &gauge{Series: s}
		if len(m.gauges) < maxCharts {
			g.timeline = &reports.Timeline{}
		}
		m.gauges[key] = g
	}
	return m.gauges[key]
}

// sample adds the gauge's present value to its history.
func (g *gauge) sample(at time.Time) {
	g.samples++
	if g.samples == 1 {
		g.min, g.max = g.Value, g.Value
	}
	g.min = min(g.min, g.Value)
	g.max = max(g.max, g.Value)
	if g.timeline != nil {
		g.timeline.Set(at, g.Value)
	}
}

// grouped returns a series with only the labels that the config keeps.
func (m *scraper) grouped(s scrape.Series) scrape.Series {
	if m.by != nil {
		s.Labels = maps.Clone(s.Labels)
		maps.DeleteFunc(s.Labels, func(label, _ string) bool { return !slices.Contains(m.by, label) })
	}
	return s
}

func (m *scraper) Write(sheet *fold.Sheet, config ScrapeConfig) {
	if m.refusal != "" {
		sheet.Doubt(m.refusal)
		return
	}
	if m.totals.Scrapes == 0 {
		sheet.Doubt(config.Describe() + " never answered")
		return
	}
	sheet.Decide("", reports.Pass, "")
	for _, name := range config.Metrics {
		served := m.writeGauges(sheet, name) || m.writeIncreases(sheet, name)
		if !served {
			sheet.Doubt(fmt.Sprintf("%s never served %s", config.Describe(), name))
		}
	}
	for _, label := range config.By {
		if !m.labels[label] {
			sheet.Doubt(fmt.Sprintf("by has %s, but no series has that label", label))
		}
	}
	unseen := (m.unseen + m.totals.Unseen).Seconds()
	sheet.Current(unseenMetric.Of(unseen, m.totals.Scrapes))
	if unseen > 0 {
		sheet.Decide(unseenMetric.Name, reports.Inconclusive, fmt.Sprintf(
			"up to %s of counts were lost, as something ended or dropped a series between two scrapes: "+
				"expect a limit on unseen to allow that", reports.Seconds.Format(unseen)))
	}
	if servers := max(m.servers, m.totals.Processes); servers > m.replicas {
		sheet.Decide(unseenMetric.Name, reports.Inconclusive, fmt.Sprintf(
			"%s is %d servers, of which only %d were read from the start", config.Describe(), servers, m.replicas))
	}
}

// unitOf follows Prometheus' rules for names.
func unitOf(name string) reports.Unit {
	name = strings.TrimSuffix(strings.TrimSuffix(name, "_total"), "_sum")
	for _, unit := range []reports.Unit{reports.Seconds, reports.Bytes, reports.Ratio} {
		if strings.HasSuffix(name, "_"+string(unit)) {
			return unit
		}
	}
	return reports.Count
}

// figure makes a metric of a series. Lower is better for a latency and for the peak of a size.
// For anything else, the name does not tell which way is better.
func figure(s scrape.Series, suffix string, unit reports.Unit, value float64, samples int) reports.Metric {
	m := reports.Metric{Name: s.Family + suffix, Unit: unit, Labels: s.Labels, Value: value, Samples: samples}
	if unit == reports.Seconds && s.Kind == scrape.KindHistogram || unit == reports.Bytes && suffix == ".max" {
		m.Better = reports.Lower
	}
	return m
}

func (m *scraper) writeGauges(sheet *fold.Sheet, name string) (served bool) {
	for _, key := range slices.Sorted(maps.Keys(m.gauges)) {
		g, unit := m.gauges[key], unitOf(name)
		if g.Family != name {
			continue
		}
		served = true
		if g.round == m.rounds {
			sheet.Current(figure(g.Series, "", unit, g.Value, 1))
		}
		sheet.Min(figure(g.Series, ".min", unit, g.min, g.samples))
		sheet.Max(figure(g.Series, ".max", unit, g.max, g.samples))
		if g.timeline != nil {
			labelled := sheet
			for label, value := range g.Labels {
				labelled = labelled.With(label, value)
			}
			labelled.Series(framework.MetricInfo{Name: name, Unit: unit}, g.timeline)
		}
	}
	return served
}

// writeIncreases writes a counter or a histogram. Its figures do not depend on gaps,
// because one good scrape makes up for all those that failed before it.
func (m *scraper) writeIncreases(sheet *fold.Sheet, name string) (served bool) {
	sums := map[string]scrape.Series{}
	for _, s := range m.totals.Increases(name) {
		s = m.grouped(s)
		s.Buckets = s.Buckets.Plus(sums[s.Key()].Buckets, 1)
		sums[s.Key()] = s
	}
	for _, key := range slices.Sorted(maps.Keys(sums)) {
		s := sums[key]
		count := s.Buckets.Count()
		switch s.Kind {
		case scrape.KindSummary:
			sheet.Doubt(fmt.Sprintf("%[1]s is a summary, whose quantiles do not cover the run: read %[1]s_sum and %[1]s_count", name))
		case scrape.KindHistogram:
			sheet.Current(s.Buckets.Metrics(figure(s, "", unitOf(name), 0, 0))...)
			sheet.Total(figure(s, ".count", reports.Count, count, int(count)))
		default:
			sheet.Total(figure(s, ".increase", unitOf(name), count, m.rounds))
			if m.ended.After(m.began) {
				rate := figure(s, ".rate", reports.PerSecond, count/m.ended.Sub(m.began).Seconds(), m.rounds)
				rate.Adds = true
				sheet.Current(rate)
			}
		}
	}
	return len(sums) > 0
}
