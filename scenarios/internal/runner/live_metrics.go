package runner

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
)

// metricsServer serves live values to Prometheus. A nil one does nothing.
type metricsServer struct {
	listener net.Listener
	server   *http.Server
	serving  sync.WaitGroup
}

// listenForMetrics returns nil if there is no address.
func listenForMetrics(address string, results func() []reports.Result) (*metricsServer, error) {
	if address == "" {
		return nil, nil
	}
	if strings.HasPrefix(address, ":") {
		address = "127.0.0.1" + address
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
		_ = writeMetrics(w, results()) // the client has gone
	})
	return &metricsServer{listener: listener, server: &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}}, nil
}

func (m *metricsServer) serve(out *console) {
	if m != nil {
		out.Logf("serving metrics at http://%s/metrics", m.listener.Addr())
		m.serving.Go(func() { _ = m.server.Serve(m.listener) }) // it ends at close
	}
}

func (m *metricsServer) close() {
	if m != nil {
		_, _ = m.server.Close(), m.listener.Close() // either may be closed already
		m.serving.Wait()
	}
}

// peek returns each measurement's values now, or its last ones if it has ended or a step is waiting on it.
func (m *measurer) peek() []reports.Result {
	m.mu.Lock()
	all := maps.Clone(m.active)
	m.mu.Unlock()
	for measurement, active := range all {
		if measurement.Method.SingleCall { // its gather does its work
			continue
		}
		if result, ok := active.peek(); ok {
			key := plan.Key{Method: measurement.Method.Name, Identifier: measurement.Identifier, Cluster: measurement.Cluster}
			result.Method, result.Identifier, result.Cluster = key.Method, key.Identifier, key.Cluster
			m.remember(key, result)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return redact.Copy(m.run.plan.Redactor, slices.Collect(maps.Values(m.latest)))
}

func (a *activeMeasurement) peek() (reports.Result, bool) {
	if !a.busy.TryLock() {
		return reports.Result{}, false
	}
	defer a.busy.Unlock()
	if a.running == nil {
		return reports.Result{}, false
	}
	result, err := a.running.Peek()
	return result, err == nil
}

var notInName = regexp.MustCompile(`[^a-zA-Z0-9_]`)

// writeMetrics writes each figure as a gauge, in Prometheus' text format.
func writeMetrics(w io.Writer, results []reports.Result) error {
	// Two figures may come out with the same name and labels, which a page must not repeat.
	families := map[string]map[string]*dto.Metric{}
	for _, result := range results {
		for _, metric := range result.Metrics {
			name, labels := gaugeName(metric), gaugeLabels(result, metric)
			gauge := &dto.Metric{Gauge: &dto.Gauge{Value: ptr.To(metric.Value)}}
			for _, key := range slices.Sorted(maps.Keys(labels)) {
				gauge.Label = append(gauge.Label, &dto.LabelPair{Name: ptr.To(key), Value: ptr.To(labels[key])})
			}
			if families[name] == nil {
				families[name] = map[string]*dto.Metric{}
			}
			families[name][reports.Metric{Labels: labels}.ID()] = gauge
		}
	}
	for _, name := range slices.Sorted(maps.Keys(families)) {
		family := &dto.MetricFamily{Name: ptr.To(name), Type: dto.MetricType_GAUGE.Enum()}
		for _, id := range slices.Sorted(maps.Keys(families[name])) {
			family.Metric = append(family.Metric, families[name][id])
		}
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return nil
}

// gaugeName turns valid.min into plimsoll_valid_min, and adds the unit of a time or a size.
func gaugeName(metric reports.Metric) string {
	name := "plimsoll_" + notInName.ReplaceAllString(metric.Name, "_")
	namesUnit := metric.Unit == reports.Seconds || metric.Unit == reports.Bytes
	if namesUnit && !strings.HasSuffix(name, string(metric.Unit)) {
		name += "_" + string(metric.Unit)
	}
	return name
}

// gaugeLabels puts metric_ before a key that is taken, or that Prometheus would not accept.
func gaugeLabels(result reports.Result, metric reports.Metric) map[string]string {
	labels := map[string]string{"method": result.Method, "identifier": result.Identifier, "cluster": result.Cluster}
	for key, value := range metric.Labels {
		key = notInName.ReplaceAllString(key, "_")
		_, taken := labels[key]
		startsWithLetter := key != "" && key[0] > '9' && key[0] != '_'
		if taken || !startsWithLetter {
			key = "metric_" + key
		}
		labels[key] = strings.ToValidUTF8(value, "?")
	}
	return labels
}
