package exposition

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/textparse"
)

const (
	maxLineBytes = 16 << 20
	// chunkBytes is about how much of a page one parser gets. Prometheus' parsers take a slice, and no stream.
	chunkBytes = 32 << 10
	// maxFamilies bounds the types that are remembered. Past it, a type holds only until the next is declared.
	maxFamilies      = 100_000
	endOfOpenMetrics = "# EOF\n"
)

// Line is one line of a page in Text or OpenMetrics. It is valid only during the call that is given it.
type Line struct {
	// Text ends with a line break.
	Text []byte
	// Series is a sample's name and labels as they were written, and Name is the name alone. Both are nil for a comment.
	Series, Name []byte
	// Millis is the sample's own Unix time, or nil.
	Millis *int64

	number int
	value  float64
	parser textparse.Parser
	types  map[string]model.MetricType
}

// ReadLines calls visit with each line of a page in Text or OpenMetrics. Its errors are those of [Read].
func ReadLines(page io.Reader, format Format, visit func(*Line) error) error {
	r := lineReader{format: format, visit: visit, line: Line{types: map[string]model.MetricType{}}}
	lines := bufio.NewScanner(page)
	lines.Buffer(make([]byte, chunkBytes), maxLineBytes)
	chunk := make([]byte, 0, 2*chunkBytes)
	// After a failed read, the scanner still gives the half line that it has.
	for lines.Scan() && lines.Err() == nil {
		chunk = append(append(chunk, r.tidy(lines.Bytes())...), '\n')
		if len(chunk) < chunkBytes {
			continue
		}
		if err := r.parse(chunk); err != nil {
			return err
		}
		chunk = chunk[:0]
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		number := r.line.number + bytes.Count(chunk, []byte("\n")) + 1
		return &Error{Line: number, Subject: "which does not end", Cause: fmt.Errorf("a line may have %d MiB", maxLineBytes>>20)}
	}
	if lines.Err() != nil {
		return lines.Err()
	}
	if err := r.parse(chunk); err != nil {
		return err
	}
	if format == OpenMetrics && !r.ended {
		return &Error{Line: r.line.number + 1, Subject: "its end", Cause: errors.New("OpenMetrics ends with # EOF")}
	}
	return nil
}

// lineReader goes through the lines of a page in step with a parser, which gives one entry for each line.
type lineReader struct {
	format Format
	visit  func(*Line) error
	line   Line
	// ended says that OpenMetrics' last line has been read.
	ended bool
}

// tidy drops the blanks that Text allows around a line, as Prometheus' parser takes them for part of a name or a type.
// An empty line becomes a comment, so that it too gives an entry.
func (r *lineReader) tidy(line []byte) []byte {
	if r.format != Text {
		return line
	}
	line = bytes.TrimSpace(line)
	if len(line) == 0 {
		return []byte("#")
	}
	return line
}

func (r *lineReader) parse(chunk []byte) error {
	if r.format == OpenMetrics {
		r.line.parser = textparse.NewOpenMetricsParser(chunk, labels.NewSymbolTable())
	} else {
		r.line.parser = newTextParser(chunk)
	}
	for text := range bytes.Lines(chunk) {
		r.line.number++
		r.line.Text = text
		if err := r.next(); err != nil {
			return r.line.fault(err)
		}
		if err := r.visit(&r.line); err != nil {
			return err
		}
	}
	return nil
}

// newTextParser serves both forms of the constructor, which gained a parameter in v0.305:
// a module that imports Plimsoll may select either.
func newTextParser(chunk []byte) textparse.Parser {
	var constructor any = textparse.NewPromParser
	if before305, ok := constructor.(func([]byte, *labels.SymbolTable) textparse.Parser); ok {
		return before305(chunk, labels.NewSymbolTable())
	}
	return constructor.(func([]byte, *labels.SymbolTable, bool) textparse.Parser)(chunk, labels.NewSymbolTable(), false)
}

// next fills in the line from the parser's next entry.
func (r *lineReader) next() error {
	line := &r.line
	line.Series, line.Name, line.Millis = nil, nil, nil
	switch {
	case r.ended:
		return errors.New("nothing may follow # EOF")
	case r.format == OpenMetrics && string(line.Text) == endOfOpenMetrics:
		r.ended = true
		return nil
	}
	entry, err := line.parser.Next()
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("it is not text") // the parser takes a zero byte for the end
	case err != nil:
		return err
	case entry == textparse.EntryType:
		line.declare(line.parser.Type())
	case entry == textparse.EntrySeries:
		return line.takeSeries()
	}
	return nil
}

func (l *Line) declare(family []byte, kind model.MetricType) {
	if len(l.types) == maxFamilies {
		clear(l.types)
	}
	l.types[string(family)] = kind
}

func (l *Line) takeSeries() error {
	l.Series, l.Millis, l.value = l.parser.Series()
	if len(l.Series) >= len(l.Text) {
		return errors.New("a quote is not closed")
	}
	name, _, _ := bytes.Cut(l.Series, []byte("{"))
	l.Name = bytes.TrimSpace(name)
	if len(l.Name) == 0 { // a quoted name stands among the labels
		var all labels.Labels
		l.parser.Labels(&all)
		l.Name = []byte(all.Get(model.MetricNameLabel))
	}
	return nil
}

// Family returns the name for which the sample's type was declared, and that type. Both are empty if none was.
func (l *Line) Family() (name []byte, _ model.MetricType) {
	if kind, declared := l.types[string(l.Name)]; declared {
		return l.Name, kind
	}
	at := max(bytes.LastIndexByte(l.Name, '_'), 0)
	kind := l.types[string(l.Name[:at])]
	if hasSeries(kind, string(l.Name[at:])) {
		return l.Name[:at], kind
	}
	return nil, ""
}

// hasSeries reports whether a family of that type has a series whose name ends in suffix.
func hasSeries(kind model.MetricType, suffix string) bool {
	switch suffix {
	case "_total":
		return kind == model.MetricTypeCounter
	case "_bucket":
		return kind == model.MetricTypeHistogram || kind == model.MetricTypeGaugeHistogram
	case "_sum", "_count":
		return kind == model.MetricTypeHistogram || kind == model.MetricTypeSummary
	default:
		return false
	}
}

// sample copies all its strings, as the parser's point into the chunk.
func (l *Line) sample() (Sample, error) {
	var all labels.Labels
	l.parser.Labels(&all)
	if name, twice := all.HasDuplicateLabelNames(); twice {
		return Sample{}, l.fault(fmt.Errorf("it has the label %s twice", name))
	}
	family, kind := l.Family()
	s := Sample{Name: string(l.Name), Labels: map[string]string{}, Family: string(family), Type: kind, Value: l.value, Line: l.number}
	all.Range(func(label labels.Label) {
		if label.Name != model.MetricNameLabel {
			s.Labels[strings.Clone(label.Name)] = strings.Clone(label.Value)
		}
	})
	if l.Millis != nil {
		s.Millis = *l.Millis
	}
	return s, nil
}

func (l *Line) fault(cause error) error {
	return &Error{Line: l.number, Subject: strconv.Quote(strings.TrimSuffix(string(l.Text), "\n")), Cause: cause}
}
