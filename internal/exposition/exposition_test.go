package exposition

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/plimsoll/plimsoll/internal/errs"
)

func readAll(page io.Reader, format Format) (samples []Sample, _ error) {
	request := Request{Names: map[string]bool{"a": true, "a_total": true, "a_bucket": true}}
	err := request.Read(page, format, func(s Sample) error {
		samples = append(samples, s)
		return nil
	})
	return samples, err
}

func TestAFaultHasItsLine(t *testing.T) {
	many := strings.Repeat("other 1\n", 10_000) // several chunks
	for _, test := range []struct {
		format     Format
		page, want string
	}{
		{Text, many + "\n\na one\n", `line 10003, "a one"`},
		{Text, "a 1\n\x00a 2\n", "line 2"},
		{Text, "a{k=\"x\ny\"} 1\n", "a quote is not closed"},
		{Text, "a 1 # {trace=\"x\"} 1\n", "line 1"},
		{Text, "a 1\n" + strings.Repeat("x", maxLineBytes), "line 2, which does not end"},
		{OpenMetrics, many, "line 10001, its end"},
		{OpenMetrics, "a 1\n# EOF\na 2\n", "nothing may follow"},
		{Protobuf, "\x20\x0a\x01a", "family 1: the page ends inside it"},
		{Protobuf, "\xff\xff\xff\xff\x0f", "may have 64 MiB"},
	} {
		_, err := readAll(strings.NewReader(test.page), test.format)
		if _, isFault := errs.As[*Error](err); !isFault || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
}

func TestSamplesOutliveTheirChunk(t *testing.T) {
	page := "# TYPE a counter\n"
	for i := range 2000 {
		page += fmt.Sprintf("a_total{id=\"%d\"} %[1]d 1.5 # {trace=\"x\"} 1\n", i)
	}
	samples, err := readAll(strings.NewReader(page+"# EOF"), OpenMetrics)
	if err != nil || len(samples) != 2000 {
		t.Fatalf("got %d samples and %v", len(samples), err)
	}
	for i, s := range samples {
		if s.Labels["id"] != fmt.Sprint(i) || s.Value != float64(i) || s.Family != "a" || s.Type != "counter" || s.Millis != 1500 || s.Line != i+2 {
			t.Fatalf("sample %d is %+v", i, s)
		}
	}
}

func TestALostConnectionIsNoFaultOfThePage(t *testing.T) {
	for _, format := range []Format{Text, OpenMetrics, Protobuf} {
		_, err := readAll(io.MultiReader(strings.NewReader(`a{k="`), iotest.ErrReader(io.ErrUnexpectedEOF)), format)
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("format %d gave %v", format, err)
		}
	}
}

func TestADamagedPageIsReadOrRefused(t *testing.T) {
	options := prometheus.HistogramOpts{Name: "a", NativeHistogramBucketFactor: 2, ConstLabels: prometheus.Labels{"k": "v"}}
	histogram, registry := prometheus.NewHistogram(options), prometheus.NewRegistry()
	registry.MustRegister(histogram)
	for _, value := range []float64{-3, 0, 1, 100} {
		histogram.(prometheus.ExemplarObserver).ObserveWithExemplar(value, prometheus.Labels{"t": "x"})
	}
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(3, 4))
	for _, formatType := range []expfmt.FormatType{expfmt.TypeTextPlain, expfmt.TypeOpenMetrics, expfmt.TypeProtoDelim} {
		var page bytes.Buffer
		format := expfmt.NewFormat(formatType)
		if err := expfmt.NewEncoder(&page, format).Encode(families[0]); err != nil {
			t.Fatal(err)
		}
		for range 500 {
			damaged := bytes.Clone(page.Bytes())
			for range 1 + random.IntN(3) {
				const bad = "\x00\x01\x7f\xff\n \"\\{}#,="
				damaged[random.IntN(len(damaged))] = bad[random.IntN(len(bad))]
			}
			_, err := readAll(bytes.NewReader(damaged), FormatOf(string(format)))
			if _, isFault := errs.As[*Error](err); err != nil && !isFault {
				t.Fatalf("%q gave %v", damaged, err)
			}
		}
	}
}
