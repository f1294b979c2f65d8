package scrape

import (
	"bytes"
	"fmt"
	"io"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/plimsoll/plimsoll/framework/clusters/endpoint"
)

// apiServerPage is as large as a busy API server's: 5 MB of text, of which a tenth is of each family.
func apiServerPage(b *testing.B, format expfmt.Format) []byte {
	registry := prometheus.NewRegistry()
	for family := range 10 {
		options := prometheus.HistogramOpts{Name: fmt.Sprint("apiserver_request_seconds_", family), Buckets: prometheus.LinearBuckets(1, 1, 20)}
		histograms := prometheus.NewHistogramVec(options, []string{"component", "group", "resource", "scope", "subresource", "verb", "version"})
		registry.MustRegister(histograms)
		for i := range 150 {
			histograms.WithLabelValues("apiserver", "apps", fmt.Sprint("deployments", i), "resource", "", "GET", "v1").Observe(2)
		}
	}
	families, err := registry.Gather()
	if err != nil {
		b.Fatal(err)
	}
	var page bytes.Buffer
	for _, family := range families {
		if err := expfmt.NewEncoder(&page, format).Encode(family); err != nil {
			b.Fatal(err)
		}
	}
	return page.Bytes()
}

func BenchmarkParse(b *testing.B) {
	request := Request{Families: []Family{{Name: "apiserver_request_seconds_5", By: []string{"verb", "resource", "subresource", "scope"}}}}
	for name, formatType := range map[string]expfmt.FormatType{"text": expfmt.TypeTextPlain, "protobuf": expfmt.TypeProtoDelim} {
		b.Run(name, func(b *testing.B) {
			format := expfmt.NewFormat(formatType)
			page := apiServerPage(b, format)
			b.ReportAllocs()
			for b.Loop() {
				parsed, err := request.parse(endpoint.Body{ReadCloser: io.NopCloser(bytes.NewReader(page)), ContentType: string(format)})
				if err != nil || len(parsed.Series) != 150 {
					b.Fatalf("got %d series and %v", len(parsed.Series), err)
				}
			}
			b.ReportMetric(float64(len(page)), "bytes/page")
		})
	}
}
