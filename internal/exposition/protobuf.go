package exposition

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

const maxFamilyBytes = 64 << 20

// readProtobuf decodes only the families that have one of the names, and skips the bytes of the others.
func (r Request) readProtobuf(page io.Reader, visit func(Sample) error) error {
	stream := bufio.NewReaderSize(page, chunkBytes)
	for number := 1; ; number++ {
		size, err := binary.ReadUvarint(stream)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		subject := fmt.Sprint("family ", number)
		if size > maxFamilyBytes {
			return &Error{Subject: subject, Cause: fmt.Errorf("a family may have %d MiB", maxFamilyBytes>>20)}
		}
		message, err := r.readIfWanted(stream, int(size))
		if errors.Is(err, io.EOF) {
			return &Error{Subject: subject, Cause: errors.New("the page ends inside it")}
		}
		if err != nil {
			return err
		}
		var family dto.MetricFamily
		if err := proto.Unmarshal(message, &family); err != nil {
			return &Error{Subject: subject, Cause: err}
		}
		// Some versions of Prometheus' own client escape names as asked in every format but this one.
		if err := visitFamily(model.EscapeMetricFamily(&family, r.escaping()), r.Names, visit); err != nil {
			return err
		}
	}
}

// readIfWanted returns the next message, or nothing if it begins with the name of a family that is not wanted.
func (r Request) readIfWanted(stream *bufio.Reader, size int) ([]byte, error) {
	head, err := stream.Peek(min(size, 512))
	if err != nil {
		return nil, err
	}
	name := model.EscapeName(leadingName(head), r.escaping())
	if name != "" && !r.Names[name] && !r.Names[name+"_sum"] && !r.Names[name+"_count"] {
		_, err := stream.Discard(size)
		return nil, err
	}
	message := make([]byte, size)
	_, err = io.ReadFull(stream, message)
	return message, err
}

// leadingName returns a family's name if that is its first field, as it is from every known encoder.
func leadingName(message []byte) string {
	const nameField = 1
	field, wireType, length := protowire.ConsumeTag(message)
	if field != nameField || wireType != protowire.BytesType {
		return ""
	}
	name, _ := protowire.ConsumeString(message[length:])
	return name
}

func visitFamily(family *dto.MetricFamily, names map[string]bool, visit func(Sample) error) error {
	for _, metric := range family.GetMetric() {
		samples, err := samplesOf(family, metric)
		if err != nil {
			return &Error{Subject: family.GetName(), Cause: err}
		}
		for _, sample := range samples {
			if !names[sample.Name] {
				continue
			}
			sample.Labels = maps.Clone(sample.Labels)
			if err := visit(sample); err != nil {
				return err
			}
		}
	}
	return nil
}

// samplesOf gives a metric the names that it has in Text, but leaves a histogram's buckets together. They share their labels.
func samplesOf(family *dto.MetricFamily, metric *dto.Metric) ([]Sample, error) {
	name := family.GetName()
	labels := make(map[string]string, len(metric.GetLabel()))
	for _, label := range metric.GetLabel() {
		labels[label.GetName()] = label.GetValue()
	}
	if len(labels) < len(metric.GetLabel()) {
		return nil, errors.New("a series has a label twice")
	}
	sample := func(kind model.MetricType, suffix string, value float64) Sample {
		return Sample{Name: name + suffix, Labels: labels, Family: name, Type: kind, Value: value, Millis: metric.GetTimestampMs()}
	}
	switch kind := family.GetType(); {
	case kind == dto.MetricType_COUNTER && metric.Counter != nil:
		return []Sample{sample(model.MetricTypeCounter, "", metric.GetCounter().GetValue())}, nil
	case kind == dto.MetricType_GAUGE && metric.Gauge != nil:
		return []Sample{sample(model.MetricTypeGauge, "", metric.GetGauge().GetValue())}, nil
	case kind == dto.MetricType_UNTYPED && metric.Untyped != nil:
		return []Sample{sample(model.MetricTypeUnknown, "", metric.GetUntyped().GetValue())}, nil
	case kind == dto.MetricType_GAUGE_HISTOGRAM:
		return []Sample{sample(model.MetricTypeGaugeHistogram, "", 0)}, nil
	case kind == dto.MetricType_SUMMARY && metric.Summary != nil:
		return []Sample{
			sample(model.MetricTypeSummary, "_sum", metric.GetSummary().GetSampleSum()),
			sample(model.MetricTypeSummary, "_count", float64(metric.GetSummary().GetSampleCount())),
		}, nil
	case kind == dto.MetricType_HISTOGRAM && metric.Histogram != nil:
		h := metric.GetHistogram()
		count := cmp.Or(h.GetSampleCountFloat(), float64(h.GetSampleCount()))
		buckets, err := bucketsOf(h)
		whole := sample(model.MetricTypeHistogram, "", count)
		whole.Buckets = buckets
		sum := sample(model.MetricTypeHistogram, "_sum", h.GetSampleSum())
		return []Sample{whole, sum, sample(model.MetricTypeHistogram, "_count", count)}, err
	default:
		return nil, fmt.Errorf("a series has no value of the type %s", kind)
	}
}
