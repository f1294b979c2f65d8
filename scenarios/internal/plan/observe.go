package plan

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
)

// Observation says what to measure when there is no load to make.
type Observation struct {
	// Scenario, if set, is a file or a bundled name. Only its clusters and top-level measurements are used.
	Scenario string
	// Measure adds measurements, each METHOD or METHOD:key=value,key=value.
	Measure []string
	// Expect adds expectations. Each goes to every measurement that has its metric.
	Expect []string
}

// LoadObservation returns a scenario of top-level measurements only.
func LoadObservation(o Observation, options Options) (*Scenario, error) {
	return load(o.Scenario, options, func(l *loader, f *File) error {
		if len(f.Setup)+len(f.Steps)+len(f.Teardown) > 0 {
			l.Warn(f.At.Errorf("observe makes no load, so the scenario's steps are left out"))
		}
		l.observing = true
		*f = File{At: f.At, APIVersion: f.APIVersion, Name: cmp.Or(f.Name, "observe"), Clusters: f.Clusters, Requires: f.Requires, Record: f.Record, Measurements: f.Measurements}
		l.Strict = l.Strict || o.Scenario == "" || len(o.Measure) > 0
		for _, text := range o.Measure {
			f.Measurements = append(f.Measurements, l.measureFlag(text, f.Measurements))
		}
		if len(f.Measurements) == 0 {
			return errors.New("there is nothing to observe: name a method, or a scenario with top-level measurements")
		}
		for _, line := range o.Expect {
			if err := l.expectFlag(line, f.Measurements); err != nil {
				return err
			}
		}
		return nil
	})
}

var (
	paramStart = regexp.MustCompile(`(?s)^\s*(\w+)=(.*)$`)
	entryStart = regexp.MustCompile(`(?s)^\s*(\w+)\.([\w-]+)=(.*)$`)
	celString  = regexp.MustCompile(`(?s)\b[bB]?[rR](?:"[^"]*"|'[^']*')|""".*?"""|'''.*?'''|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`)
)

// unclosed reports whether the start of a CEL expression ends inside quotes or brackets, the only places for its commas.
func unclosed(text string) bool {
	depth := 0
	for _, c := range celString.ReplaceAllString(text, "") {
		switch c {
		case '"', '\'':
			return true
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth--
		}
	}
	return depth > 0
}

// measureFlag reads METHOD:key=value,key=value. After a selector, a comma starts a new param
// only before one of the method's keys, so that labelSelector=a=b,c=d stays whole. A map of expressions is given as key.name=value.
func (l *loader) measureFlag(text string, earlier []*Measurement) *Measurement {
	at := Position{File: fmt.Sprintf("%q", text)}
	name, rest, _ := strings.Cut(text, ":")
	m := &Measurement{At: at, Method: name, Params: &userfile.Node{At: at, Kind: userfile.Map}}
	fields := map[string]userfile.Field{}
	if method, ok := l.method(m); ok {
		for _, f := range Params(method) {
			fields[strings.ToLower(f.Key)] = f
		}
	}
	var last *userfile.Node
	inExpression := false
	for piece := range strings.SplitSeq(rest, ",") {
		pair := paramStart.FindStringSubmatch(piece)
		entry := entryStart.FindStringSubmatch(piece)
		switch inSelector := last != nil && strings.HasSuffix(strings.ToLower(last.Key), "selector"); {
		case inExpression && unclosed(last.Text):
			last.Text += "," + piece
		case entry != nil && fields[strings.ToLower(entry[1])].Syntax == "cel":
			if m.Params.Get(entry[1]) == nil {
				m.Params.Put(entry[1], &userfile.Node{At: at})
			}
			last, inExpression = &userfile.Node{At: at, Kind: userfile.Scalar, Text: entry[3]}, true
			m.Params.Get(entry[1]).Put(entry[2], last)
		case pair != nil && (!inSelector || pair[1] == "identifier" || fields[strings.ToLower(pair[1])].Key != ""):
			if m.Params.Get(pair[1]) != nil {
				l.Warnf(at, "%s is given twice, and the last one counts", pair[1])
			}
			last, inExpression = &userfile.Node{At: at, Kind: userfile.Scalar, Text: pair[2]}, fields[strings.ToLower(pair[1])].Syntax == "cel"
			m.Params.Put(pair[1], last)
		case last != nil:
			last.Text += "," + piece
		case rest != "":
			l.Failf(at, "write METHOD:key=value,key=value")
		}
	}
	for _, param := range m.Params.Children {
		if f, ok := fields[strings.ToLower(param.Key)]; ok && f.Type.Kind() == reflect.Slice {
			for item := range strings.SplitSeq(param.Text, ",") {
				param.Kind, param.Children = userfile.List, append(param.Children, &userfile.Node{At: at, Kind: userfile.Scalar, Text: item})
			}
		}
	}
	m.Identifier = m.Params.Get("identifier").String()
	m.Params.Remove("identifier")
	if m.Identifier == "" && slices.ContainsFunc(earlier, func(other *Measurement) bool { return other.Method == name }) {
		m.Identifier = name + "-" + strconv.Itoa(len(earlier)+1)
	}
	return m
}

func (l *loader) expectFlag(line string, measurements []*Measurement) error {
	expectation, err := reports.ParseExpectation(line)
	if err != nil {
		return err
	}
	var names []string
	placed := false
	for _, m := range measurements {
		method, _ := l.method(m)
		names = append(names, metricNames(method)...)
		if _, ok := method.Metric(expectation.Metric()); ok {
			m.Expect, placed = append(m.Expect, &userfile.Node{Kind: userfile.Scalar, Text: line}), true
		}
	}
	if !placed && l.Count() == 0 {
		return fmt.Errorf("no measurement has the metric %q%s", expectation.Metric(), userfile.Hint(expectation.Metric(), names))
	}
	return nil
}

// Params lists the keys of a method's params.
func Params(method framework.Method) []userfile.Field {
	t := reflect.TypeOf(method.NewConfig())
	if t == nil || t.Elem().Kind() != reflect.Struct {
		return nil
	}
	return userfile.Fields(t.Elem())
}
