// Package exposition reads pages of metrics in the formats that Prometheus reads: text, OpenMetrics and protobuf.
// It holds only a small part of a page in memory, as an API server's page has megabytes.
package exposition

import (
	"fmt"
	"io"
	"mime"

	"github.com/prometheus/common/model"
)

// Format is one of the ways to write a page.
type Format int

// The formats.
const (
	Text Format = iota
	OpenMetrics
	Protobuf
)

// FormatOf returns the format that a Content-Type header names. It is Text if the header names none.
func FormatOf(contentType string) Format {
	mediaType, _, _ := mime.ParseMediaType(contentType) // a broken header names none
	switch mediaType {
	case "application/openmetrics-text":
		return OpenMetrics
	case "application/vnd.google.protobuf":
		return Protobuf
	default:
		return Text
	}
}

// Request says what is read of a page.
type Request struct {
	// Names are those of the samples, as Text spells them, and of histograms.
	Names map[string]bool
	// UTF8Names asks for names as the program has them, such as http.requests. Otherwise it is asked for http_requests.
	UTF8Names bool
}

func (r Request) escaping() model.EscapingScheme {
	if r.UTF8Names {
		return model.NoEscaping
	}
	return model.UnderscoreEscaping
}

// Accept returns the Accept header. Protobuf is first, because only it has native histograms, and it is the cheapest to read.
func (r Request) Accept() string {
	return fmt.Sprintf("application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited;escaping=%[1]s;q=0.6,"+
		"application/openmetrics-text;version=1.0.0;escaping=%[1]s;q=0.5,application/openmetrics-text;version=0.0.1;q=0.4,"+
		"text/plain;version=1.0.0;escaping=%[1]s;q=0.3,text/plain;version=0.0.4;q=0.2,*/*;q=0.1", r.escaping())
}

// Bucket counts the observations up to and including Edge.
type Bucket struct{ Edge, Count float64 }

// Sample is the value of one series.
type Sample struct {
	Name   string
	Labels map[string]string
	// Family is the name that Type was declared for, such as a histogram's name for its buckets. Both may be empty.
	Family string
	Type   model.MetricType
	Value  float64
	// Buckets is set for a histogram in protobuf, which comes whole. Value is then its count.
	Buckets []Bucket
	// Millis is the sample's own Unix time, or 0.
	Millis int64
	// Line counts from 1. Protobuf has no lines, so there it is 0.
	Line int
}

// Error says where a page makes no sense.
type Error struct {
	// Line is as in [Sample], and Subject is that line's text or a series' name.
	Line    int
	Subject string
	Cause   error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("the page makes no sense at %.200s: %.200s", e.Subject, e.Cause)
	}
	return fmt.Sprintf("the page makes no sense at line %d, %.200s: %.200s", e.Line, e.Subject, e.Cause)
}

// Read calls visit with each sample that is asked for. A fault in the page is an [Error].
// An error of page or of visit is returned as it is.
func (r Request) Read(page io.Reader, format Format, visit func(Sample) error) error {
	if format == Protobuf {
		return r.readProtobuf(page, visit)
	}
	return ReadLines(page, format, func(line *Line) error {
		if line.Series == nil || !r.Names[string(line.Name)] {
			return nil
		}
		sample, err := line.sample()
		if err != nil {
			return err
		}
		return visit(sample)
	})
}
