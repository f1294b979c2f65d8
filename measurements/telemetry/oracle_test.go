//go:build prometheus || soak

package telemetry_test

import (
	"fmt"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/promql"
	"github.com/plimsoll/plimsoll/measurements/telemetry"
	"github.com/plimsoll/plimsoll/reports"
)

func TestScrapeAgreesWithPrometheus(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs a Prometheus, which takes 5 s to learn of its targets")
	}
	t.Parallel()
	compareWithPrometheus(t, 1, 4, 5)
}

// exporter serves one program's pages in one format.
type exporter struct {
	job    string
	format expfmt.Format
	*program
	pages  [][]byte
	scrape framework.Measurement
	result reports.Result
}

// compareWithPrometheus has Scrape and a real Prometheus read the pages of that many programs, in each format.
func compareWithPrometheus(t *testing.T, firstSeed, programs uint64, pages int) {
	start := time.Now().Add(-time.Duration(pages) * time.Minute).Truncate(time.Second)
	formats := map[string]expfmt.FormatType{"text": expfmt.TypeTextPlain, "openmetrics": expfmt.TypeOpenMetrics, "protobuf": expfmt.TypeProtoDelim}
	exporters := map[string]*exporter{}
	for seed := firstSeed; seed < firstSeed+programs; seed++ {
		for name, formatType := range formats {
			p, format := newProgram(seed), expfmt.NewFormat(formatType)
			job := fmt.Sprintf("%s-%d", name, seed)
			exporters[job] = &exporter{job: job, format: format, program: p, pages: p.render(t, format, pages, start)}
		}
	}
	var current atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e := exporters[r.URL.Path[1:]]
		w.Header().Set("Content-Type", string(e.format))
		_, _ = w.Write(e.pages[current.Load()]) // a scrape that failed is made again
	}))
	t.Cleanup(server.Close)
	o := &oracle{t: t, api: startPrometheus(t, server.Listener.Addr().String(), exporters)}
	o.end = start.Add(time.Duration(pages-1) * time.Minute)
	// With a sample at each end of the window, increase has nothing to extrapolate.
	o.window = fmt.Sprintf("[%dms]", o.end.Sub(start).Milliseconds()+1)

	env := noCluster(t)
	for page := range pages {
		current.Store(int64(page))
		for _, e := range exporters {
			e.read(t, env, server.URL)
		}
		o.awaitPage(page, len(exporters))
	}
	for _, e := range exporters {
		for _, difference := range o.differences(e, e.result) {
			t.Errorf("%s: %s", e.job, difference)
		}
	}
	t.Logf("compared %d figures", o.compared)
	if found := o.query(promql.AnySpelling(`count by (job) (classic_bucket{le="1"})`)); len(found) != len(exporters) {
		t.Errorf(`le="1" selects the buckets of %d of %d jobs`, len(found), len(exporters))
	}
	o.catchesPlantedFaults(exporters[fmt.Sprint("protobuf-", firstSeed)])
}

// read starts the measurement, or has it read the current page.
func (e *exporter) read(t *testing.T, env *framework.Env, address string) {
	if e.scrape == nil {
		e.scrape = telemetry.NewScrape(telemetry.ScrapeConfig{
			Target:  telemetry.Target{URL: address + "/" + e.job},
			Metrics: []string{"jobs_total", "queue:depth", "classic", "native"},
			Period:  time.Hour,
		})
		must(t, e.scrape.Start(t.Context(), env))
		return
	}
	var err error
	e.result, err = e.scrape.Gather(t.Context())
	must(t, err)
}

func startPrometheus(t *testing.T, target string, exporters map[string]*exporter) promv1.API {
	config := "global: {scrape_interval: 300ms, scrape_timeout: 300ms}\nscrape_configs:\n"
	for job := range exporters {
		config += fmt.Sprintf("- {job_name: %[1]s, metrics_path: /%[1]s, static_configs: [{targets: [%q]}]}\n", job, target)
	}
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, free.Close())
	command := exec.CommandContext(t.Context(), "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
		"--enable-feature=native-histograms", "--log.level=error", "--web.listen-address="+free.Addr().String())
	command.Dir, command.Stderr = dir, os.Stderr
	must(t, command.Start())
	transport := &http.Transport{}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		_ = command.Wait() // the end of the test kills it
	})
	client, err := api.NewClient(api.Config{Address: "http://" + free.Addr().String(), RoundTripper: transport})
	must(t, err)
	return promv1.NewAPI(client)
}

type oracle struct {
	t        *testing.T
	api      promv1.API
	end      time.Time
	window   string
	compared int
}

func (o *oracle) awaitPage(page, jobs int) {
	testcluster.Eventually(o.t, func() error {
		stored, _, err := o.api.Query(o.t.Context(), fmt.Sprintf("max_over_time(page%s) == %d", o.window, page), o.end)
		if err == nil && len(stored.(model.Vector)) < jobs {
			return fmt.Errorf("only %d jobs have page %d", len(stored.(model.Vector)), page)
		}
		return err
	})
}

func (o *oracle) query(query string) model.Vector {
	answer, _, err := o.api.Query(o.t.Context(), query, o.end)
	must(o.t, err)
	return answer.(model.Vector)
}

// figures returns the query that gives each of Scrape's figures.
func (o *oracle) figures(e *exporter) map[string]string {
	job := fmt.Sprintf("{job=%q}", e.job)
	increase := func(name string) string { return "increase(" + name + job + o.window + ")" }
	queries := map[string]string{
		"queue:depth":         "queue:depth" + job,
		"queue:depth.min":     "min_over_time(queue:depth" + job + o.window + ")",
		"queue:depth.max":     "max_over_time(queue:depth" + job + o.window + ")",
		"jobs_total.increase": increase("jobs_total"),
		"classic.count":       increase("classic_count"),
	}
	histograms := map[string]string{"classic": "round(" + increase("classic_bucket") + ")"}
	if e.format.FormatType() == expfmt.TypeProtoDelim {
		histograms["native"] = increase("native")
		queries["native.count"] = "histogram_count(" + increase("native") + ")"
	}
	for name, buckets := range histograms {
		for suffix, fraction := range map[string]float64{".p50": 0.5, ".p90": 0.9, ".p99": 0.99, ".max": 1} {
			// A rank at the very top of a bucket must not be rounded into the next one.
			queries[name+suffix] = fmt.Sprintf("histogram_quantile(%v, %s)", fraction-1e-12, buckets)
		}
	}
	return queries
}

func (o *oracle) differences(e *exporter, result reports.Result) (differences []string) {
	for name, query := range o.figures(e) {
		answer := o.query(query)
		if len(answer) != len(oddLabels) {
			differences = append(differences, fmt.Sprintf("%s gave %v", query, answer))
		}
		for _, sample := range answer {
			o.compared++
			id := reports.Metric{Name: name, Labels: map[string]string{"part": string(sample.Metric["part"])}}.ID()
			want := float64(sample.Value)
			got, present := result.Metric(id)
			present = present && got.Text() != "any value"
			if present == math.IsNaN(want) || present && !o.agrees(e, got, want) {
				differences = append(differences, fmt.Sprintf("%s is %v in %s (present: %t), and %v to Prometheus", id, got.Value, got.Text(), present, want))
			}
		}
	}
	return differences
}

func near(a, b float64) bool { return math.Abs(a-b) <= 1e-5*math.Abs(b)+1e-9 }

// agrees holds a value to Prometheus' own, and the range of a quantile to the bucket around that.
func (o *oracle) agrees(e *exporter, got reports.Metric, want float64) bool {
	want = reports.Finite(want)
	low, high := got.Bounds()
	family, suffix, _ := strings.Cut(got.Name, ".")
	switch {
	case family == "native" && suffix != "count":
		// Only the range is compared, as versions of Prometheus interpolate differently.
		increase := o.query(fmt.Sprintf("increase(native{job=%q,part=%q}%s)", e.job, got.Labels["part"], o.window))
		return slices.ContainsFunc(increase[0].Histogram.Buckets, func(b *model.HistogramBucket) bool {
			lower, upper := float64(b.Lower), float64(b.Upper)
			same := near(low, lower) && near(high, upper)
			within := (low > lower || near(low, lower)) && (high < upper || near(high, upper))
			// Scrape keeps what it knew before the buckets got wider, and leaves out the negative half of an unsigned zero.
			mayBeNarrower := e.widens || lower < 0 && upper > 0
			return lower <= want && want <= upper && (same || within && mayBeNarrower)
		})
	case family == "classic" && suffix != "count":
		edges := slices.Concat([]float64{-reports.Infinite, 0, math.Inf(1)}, e.edges)
		isEdge := func(value float64) bool {
			return slices.ContainsFunc(edges, func(edge float64) bool { return value == edge || value == math.Nextafter(edge, math.Inf(1)) })
		}
		spansAnEdge := slices.ContainsFunc(e.edges, func(edge float64) bool { return low < edge && edge < high })
		return near(got.Value, want) && low <= got.Value && got.Value <= high && isEdge(low) && isEdge(high) && !spansAnEdge
	default:
		return near(got.Value, want) && low == high
	}
}

// catchesPlantedFaults shows that the comparison can fail, for each kind of figure.
func (o *oracle) catchesPlantedFaults(e *exporter) {
	for name, plant := range map[string]func(m *reports.Metric){
		"jobs_total.increase": func(m *reports.Metric) { m.Value++ },
		"queue:depth.max":     func(m *reports.Metric) { m.Name = "lost" },
		"classic.p50":         func(m *reports.Metric) { *m = m.Between(-reports.Infinite, math.Inf(1)) },
		"native.p99":          func(m *reports.Metric) { *m = m.Between(5*m.Value, 6*m.Value) },
	} {
		faulty := reports.Result{Metrics: slices.Clone(e.result.Metrics)}
		for i := range faulty.Metrics {
			if faulty.Metrics[i].Name == name {
				plant(&faulty.Metrics[i])
			}
		}
		if found := o.differences(e, faulty); !strings.Contains(strings.Join(found, "\n"), name) {
			o.t.Errorf("a fault in %s went unnoticed: %q", name, found)
		}
	}
}
