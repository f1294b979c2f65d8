package runner

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/reports"
)

// metricsServer serves live values to Prometheus. A nil one does nothing.
type metricsServer struct {
	*run
	listener net.Listener
	server   *http.Server
	serving  sync.WaitGroup
}

func (r *run) listenForMetrics() (*metricsServer, error) {
	address := r.options.MetricsAddr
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
	m := &metricsServer{run: r, listener: listener}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		fmt.Fprint(w, exposition(r.measurements.peek()))
	})
	m.server = &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	return m, nil
}

func (m *metricsServer) serve() {
	if m != nil {
		m.Logf("serving metrics at http://%s/metrics", m.listener.Addr())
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
func (m *measurements) peek() []reports.Result {
	var results []reports.Result
	for _, s := range m.allSlots() {
		var now *reports.Result
		if s.mu.TryLock() {
			// A single-call method does its work at Gather.
			if call := s.started; s.running != nil && !call.Method.SingleCall {
				if result, err := s.running.Peek(); err == nil {
					result.Method, result.Identifier, result.Cluster = call.Method.Name, call.Identifier, call.Cluster
					now = &result
				}
			}
			s.mu.Unlock()
		}
		m.mu.Lock()
		if now != nil {
			s.latest = now
		}
		if s.latest != nil {
			results = append(results, *s.latest)
		}
		m.mu.Unlock()
	}
	return results
}

var (
	notInName    = regexp.MustCompile(`[^a-zA-Z0-9_]`)
	labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
)

// exposition spells results in Prometheus' text format: valid.min becomes the gauge plimsoll_valid_min.
func exposition(results []reports.Result) string {
	families := map[string]map[string]float64{}
	for _, result := range results {
		for _, metric := range result.Metrics {
			name := "plimsoll_" + notInName.ReplaceAllString(metric.Name, "_")
			if unit := string(metric.Unit); (metric.Unit == reports.Seconds || metric.Unit == reports.Bytes) && !strings.HasSuffix(name, unit) {
				name += "_" + unit
			}
			labels := map[string]string{"method": result.Method, "identifier": result.Identifier, "cluster": result.Cluster}
			for key, value := range metric.Labels {
				key = notInName.ReplaceAllString(key, "_")
				if _, taken := labels[key]; taken || key == "" || key[0] <= '9' || key[0] == '_' {
					key = "metric_" + key
				}
				labels[key] = value
			}
			var pairs []string
			for _, key := range slices.Sorted(maps.Keys(labels)) {
				pairs = append(pairs, key+`="`+labelEscaper.Replace(strings.ToValidUTF8(labels[key], "?"))+`"`)
			}
			if families[name] == nil {
				families[name] = map[string]float64{}
			}
			families[name][strings.Join(pairs, ",")] = metric.Value
		}
	}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(families)) {
		fmt.Fprintf(&text, "# TYPE %s gauge\n", name)
		for _, labels := range slices.Sorted(maps.Keys(families[name])) {
			fmt.Fprintf(&text, "%s{%s} %s\n", name, labels, strconv.FormatFloat(families[name][labels], 'g', -1, 64))
		}
	}
	return text.String()
}
