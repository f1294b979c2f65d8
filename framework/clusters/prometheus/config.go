package prometheus

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/internal/promql"
)

const (
	configFile, rulesFile = "prometheus.yml", "rules.yml"
	// idLabel tells the relay which target a scrape is of.
	idLabel = "__param_target"
	// rulesSeenSeries is recorded last, and says up to when the rules have seen each target's scrapes.
	rulesSeenSeries = "plimsoll:rules:seen"
)

// relabeling is spelt as Prometheus' config has it.
type relabeling struct {
	SourceLabels []string    `json:"source_labels,omitempty"`
	Separator    *string     `json:"separator,omitempty"`
	TargetLabel  string      `json:"target_label,omitempty"`
	Regex        string      `json:"regex,omitempty"`
	Modulus      json.Number `json:"modulus,omitempty"`
	Replacement  *string     `json:"replacement,omitempty"`
	Action       string      `json:"action,omitempty"`
}

type authorization struct {
	// Type has no default in the discovery of some versions.
	Type        string `json:"type"`
	Credentials string `json:"credentials"`
}

type discovery struct {
	URL           string         `json:"url"`
	Refresh       model.Duration `json:"refresh_interval"`
	Authorization authorization  `json:"authorization"`
}

type scrapeConfig struct {
	Name          string        `json:"job_name"`
	HonorLabels   bool          `json:"honor_labels"`
	Authorization authorization `json:"authorization"`
	// Proxy catches every request, whatever a relabeling has made of the address.
	Proxy            string       `json:"proxy_url"`
	Discovery        []discovery  `json:"http_sd_configs"`
	Relabelings      []relabeling `json:"relabel_configs,omitempty"`
	MetricRelabeling []relabeling `json:"metric_relabel_configs,omitempty"`
}

type rule struct {
	Record string            `json:"record"`
	Expr   string            `json:"expr"`
	Labels map[string]string `json:"labels,omitempty"`
}

func (s *Server) writeFiles() error {
	var file struct {
		Global    map[string]model.Duration `json:"global"`
		RuleFiles []string                  `json:"rule_files"`
		Scrapes   []scrapeConfig            `json:"scrape_configs"`
	}
	interval, auth := model.Duration(s.config.Interval), authorization{"Bearer", s.relay.token}
	file.Global = map[string]model.Duration{"scrape_interval": interval, "scrape_timeout": interval, "evaluation_interval": interval}
	for i, j := range s.relay.jobs {
		file.Scrapes = append(file.Scrapes, scrapeConfig{
			Name: fmt.Sprint("job-", i), HonorLabels: j.honorLabels, Authorization: auth, Proxy: s.relay.url,
			Discovery:        []discovery{{fmt.Sprintf("%s/targets/%d", s.relay.url, i), interval, auth}},
			Relabelings:      append(slices.Clone(j.relabelings), relabeling{TargetLabel: "__scheme__", Replacement: ptr.To("http")}),
			MetricRelabeling: j.metricRelabelings,
		})
	}
	type group struct {
		Name  string `json:"name"`
		Rules []rule `json:"rules"`
	}
	var groups []group
	if rules := rulesFor(s.config); len(rules) > 0 {
		s.hasRules, file.RuleFiles = true, []string{rulesFile}
		groups = []group{{"all", append(rules, rule{Record: rulesSeenSeries, Expr: "timestamp(up)"})}}
	}
	write := func(name string, content any) error {
		text, err := yaml.Marshal(content)
		return errors.Join(err, os.WriteFile(filepath.Join(s.config.Dir, name), text, 0o600))
	}
	return errors.Join(write(configFile, file), write(rulesFile, map[string][]group{"groups": groups}))
}

// rulesFor returns the monitors' own rules, after those built-in ones that they or the queries name.
func rulesFor(config Config) []rule {
	var own []rule
	asked := strings.Join(config.Queries, " ")
	for _, m := range config.Monitors {
		for _, r := range m.rules {
			r.Expr = promql.AnySpelling(r.Expr)
			own = append(own, r)
			asked += " " + r.Expr
		}
	}
	return append(slices.DeleteFunc(builtInRules(), func(r rule) bool { return !strings.Contains(asked, r.Record) }), own...)
}

// builtInRules record the series that ClusterLoader2's users know by name.
func builtInRules() []rule {
	const (
		perCall  = "verb, resource, subresource, scope"
		requests = "apiserver_request_sli_duration_seconds"
		network  = "kubeproxy_network_programming_duration_seconds"
	)
	rules := []rule{{Record: "apiserver:request_latency:rate5m", Expr: "rate(" + requests + "_bucket[5m])"}}
	for _, q := range []struct{ record, histogram, window, by string }{
		{"apiserver:apiserver_request_latency:histogram_quantile", requests, "5m", perCall},
		{"apiserver:apiserver_request_latency_1m:histogram_quantile", "apiserver_request_duration_seconds", "1m", perCall},
		{"apiserver:apiserver_request_slo_latency_1m:histogram_quantile", requests, "1m", perCall},
		{"apiserver:apiserver_request_sli_latency_1m:histogram_quantile", requests, "1m", perCall},
		{"kubeproxy:kubeproxy_network_programming_duration:histogram_quantile", network, "5m", ""},
		{"kubeproxy:kubeproxy_network_programming_duration:histogram_quantile_by_pod", network, "5m", "pod"},
	} {
		for _, quantile := range []string{"0.99", "0.90", "0.50"} {
			rules = append(rules, rule{
				Record: q.record, Labels: map[string]string{"quantile": quantile},
				Expr: fmt.Sprintf("histogram_quantile(%s, sum by (le, %s) (rate(%s_bucket[%s])))", quantile, q.by, q.histogram, q.window),
			})
		}
	}
	return rules
}
