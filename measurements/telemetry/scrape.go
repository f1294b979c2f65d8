package telemetry

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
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
	// leastLateness is how late a scrape must be, besides a whole period, to count as missed. Any machine has shorter hiccups.
	leastLateness = time.Second
)

// selectorPattern finds a name that has labels written after it.
var selectorPattern = regexp.MustCompile(`\{.*=.*\}$`)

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
		} else if name == "" || selectorPattern.MatchString(name) {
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
	suffix := path.Ext(name)
	isFigure := slices.Contains([]string{".increase", ".rate", ".min", ".max", ".p50", ".p90", ".p99", ".count"}, suffix)
	return slices.Contains(c.Metrics, name) || isFigure && slices.Contains(c.Metrics, strings.TrimSuffix(name, suffix))
}

// request asks for names as the program has them only if the config has such a name, so that http_requests finds http.requests.
func (c ScrapeConfig) request() (r scrape.Request) {
	for _, name := range c.Metrics {
		r.Families = append(r.Families, scrape.Family{Name: name})
	}
	r.UTF8Names = slices.ContainsFunc(slices.Concat(c.Metrics, c.By), func(name string) bool { return !model.MetricNameRE.MatchString(name) })
	return r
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

type scraper struct {
	period time.Duration
	poll   *fold.Source
	totals scrape.Totals
	gauges gauges
	// labels are the names of all that were seen.
	labels map[string]bool

	rounds       int
	began, ended time.Time
	unseen       time.Duration
	// unread is how long it took until the last of the servers behind one address first answered.
	unread time.Duration
	// replicas counts the instances that answered in the first round.
	replicas int
	// servers counts the live API servers, if the target is the API server and they can be counted.
	servers int
	// answered is when each instance in the latest round answered.
	answered map[string]time.Time
	// refusal is why there are no figures at all, and senseless says where a page first made no sense.
	refusal, senseless string
}

func (m *scraper) Attach(sources *fold.Sources, config ScrapeConfig) error {
	sources.Env().Redactor().AddNamed("url", config.URL)
	period, pagePath := 10*time.Second, cmp.Or(config.Path, "/metrics")
	if config.Process != "" {
		period = time.Second
	} else if config.URL != "" {
		pagePath = ""
	}
	*m = scraper{period: cmp.Or(config.Period, period), gauges: gauges{by: config.By, sums: map[string]*gauge{}}, labels: map[string]bool{}}
	probe := scrape.Follow(sources.Env(), m.period, config.request(), config.Target, pagePath)
	probe.Cumulative = false // a gauge's peak may lie in a failed scrape
	m.poll = fold.Poll(sources, probe, m.onRound)
	return nil
}

func (m *scraper) onRound(r fold.Reading[scrape.Round]) {
	round := r.Value
	m.senseless = cmp.Or(m.senseless, round.Senseless)
	known := m.totals.Processes
	m.totals.AddRound(round)
	if m.rounds > 0 && m.totals.Processes > known {
		m.unread = r.At.Sub(m.began)
	}
	m.noteLabels(slices.Concat(round.LastPages, slices.Concat(round.Interim...), round.Pages))
	for _, interim := range round.Interim {
		m.gauges.sample(interim, interim[0].At)
	}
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
	m.gauges.sample(round.Pages, r.At)
	m.noteMissedScrapes(round.Pages)
	if m.totals.Len()+len(m.gauges.sums) > scrape.MaxSeries {
		m.refusal = "over the run, " + scrape.ErrTooMany.Error()
		m.poll.Stop()
	}
}

func (m *scraper) noteLabels(pages []scrape.Page) {
	for _, page := range pages {
		for _, s := range slices.AppendSeq(slices.Clip(page.NaN), maps.Values(page.Series)) {
			for label := range s.Labels {
				m.labels[label] = true
			}
		}
	}
}

// noteMissedScrapes finds scrapes that were due and never made, because Plimsoll was frozen or an answer took long.
func (m *scraper) noteMissedScrapes(pages []scrape.Page) {
	answered := map[string]time.Time{}
	for _, page := range pages {
		answered[page.Target] = page.At
		before, known := m.answered[page.Target]
		if known && page.At.Sub(before)-m.period > max(m.period, leastLateness) {
			m.poll.Missed(before)
		}
	}
	m.answered = answered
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
	if m.senseless != "" && sheet.Coverage().Stale() == nil { // a stale view gives its own reason
		sheet.Doubt(config.Describe() + ": " + m.senseless)
	}
	hasGap := sheet.Coverage().Stale() != nil || sheet.Coverage().Unbroken(m.began, m.ended) < m.ended.Sub(m.began)
	for _, name := range config.Metrics {
		served := m.gauges.write(sheet, name, hasGap) || m.writeIncreases(sheet, name, config.By)
		if !served {
			sheet.Doubt(fmt.Sprintf("%s never served %s", config.Describe(), name))
		}
	}
	for _, label := range config.By {
		if !m.labels[label] {
			sheet.Doubt(fmt.Sprintf("by has %s, but no series has that label", label))
		}
	}
	m.writeUnseen(sheet, config)
}

func (m *scraper) writeUnseen(sheet *fold.Sheet, config ScrapeConfig) {
	lost, unread := m.unseen+m.totals.Unseen, m.unread
	if m.servers > max(m.replicas, m.totals.Processes) {
		unread = m.ended.Sub(m.began) // one has never answered
	}
	sheet.Current(unseenMetric.Of((lost + unread).Seconds(), m.totals.Scrapes))
	if lost > 0 {
		sheet.Decide(unseenMetric.Name, reports.Inconclusive, fmt.Sprintf(
			"up to %s of counts were lost, as something ended or dropped a series between two scrapes: "+
				"expect a limit on unseen to allow that", reports.Seconds.Format(lost.Seconds())))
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

// writeIncreases writes a counter or a histogram. Its figures do not depend on gaps,
// because one good scrape makes up for all those that failed before it.
func (m *scraper) writeIncreases(sheet *fold.Sheet, name string, by []string) (served bool) {
	sums := map[string]scrape.Series{}
	for _, s := range m.totals.Increases(name) {
		s = s.Keeping(by)
		sums[s.Key()] = s.Plus(sums[s.Key()])
	}
	for _, key := range slices.Sorted(maps.Keys(sums)) {
		s := sums[key]
		count := s.Buckets.Count()
		most := count + s.Unsure
		switch s.Kind {
		case scrape.KindSummary:
			sheet.Doubt(fmt.Sprintf("%[1]s is a summary, whose quantiles do not cover the run: read %[1]s_sum and %[1]s_count", name))
		case scrape.KindGaugeHistogram:
			sheet.Doubt(name + " is a gauge histogram, whose buckets do not cover the run")
		case scrape.KindHistogram:
			sheet.OfHistogram().Current(s.Buckets.Metrics(figure(s, "", unitOf(name), 0, 0))...)
			sheet.Total(figure(s, ".count", reports.Count, count, int(count)).Between(count, most))
		default:
			sheet.Total(figure(s, ".increase", unitOf(name), count, m.rounds).Between(count, most))
			if m.ended.After(m.began) {
				seconds := m.ended.Sub(m.began).Seconds()
				rate := figure(s, ".rate", reports.PerSecond, count/seconds, m.rounds).Between(count/seconds, most/seconds)
				rate.Adds = true
				sheet.Current(rate)
			}
		}
	}
	return len(sums) > 0
}
