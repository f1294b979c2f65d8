package plan

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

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

// readMeasureFlag reads METHOD:key=value,key=value.
func (l *loader) readMeasureFlag(text string, earlier []*WrittenMeasurement) *WrittenMeasurement {
	at := Position{File: fmt.Sprintf("%q", text)}
	name, pairs, _ := strings.Cut(text, ":")
	w := &WrittenMeasurement{At: at, Method: name, Params: &userfile.Node{At: at, Kind: userfile.Map}}
	parser := flagParams{loader: l, params: w.Params, fields: map[string]userfile.Field{}}
	if method, ok := l.method(w); ok {
		for _, field := range paramFields(method) {
			parser.fields[strings.ToLower(field.Key)] = field
		}
	}
	if pairs != "" {
		for piece := range strings.SplitSeq(pairs, ",") {
			parser.add(piece)
		}
	}
	parser.splitLists()

	w.Identifier = w.Params.Get("identifier").String()
	w.Params.Remove("identifier")
	methodTaken := slices.ContainsFunc(earlier, func(other *WrittenMeasurement) bool { return other.Method == name })
	if w.Identifier == "" && methodTaken {
		w.Identifier = name + "-" + strconv.Itoa(len(earlier)+1)
	}
	return w
}

// flagParams builds params from the pieces between a flag's commas. A value may have commas of its own.
type flagParams struct {
	*loader
	params *userfile.Node
	// fields are the method's params, by their keys in lower case.
	fields map[string]userfile.Field
	// last is the value that the next piece may continue, and lastIsCEL says whether it is an expression.
	last      *userfile.Node
	lastIsCEL bool
}

func (p *flagParams) add(piece string) {
	pair := paramStart.FindStringSubmatch(piece)
	entry := entryStart.FindStringSubmatch(piece)
	switch {
	case p.lastIsCEL && unclosed(p.last.Text):
		p.last.Text += "," + piece
	case entry != nil && p.isCEL(entry[1]):
		p.putEntry(entry[1], entry[2], entry[3])
	case pair != nil && p.startsParam(pair[1]):
		p.putParam(pair[1], pair[2])
	case p.last != nil:
		p.last.Text += "," + piece
	default:
		p.Failf(p.params.At, "write METHOD:key=value,key=value")
	}
}

// startsParam keeps labelSelector=a=b,c=d whole: after a selector, only one of the method's keys starts a new param.
func (p *flagParams) startsParam(key string) bool {
	inSelector := p.last != nil && strings.HasSuffix(strings.ToLower(p.last.Key), "selector")
	_, known := p.fields[strings.ToLower(key)]
	return !inSelector || known || key == "identifier"
}

func (p *flagParams) isCEL(key string) bool { return p.fields[strings.ToLower(key)].Syntax == "cel" }

func (p *flagParams) putParam(key, value string) {
	if p.params.Get(key) != nil {
		p.Failf(p.params.At, "%s is given twice", key)
	}
	p.last, p.lastIsCEL = p.scalar(value), p.isCEL(key)
	p.params.Put(key, p.last)
}

// putEntry takes one entry of a map of expressions, which is given as key.name=value.
func (p *flagParams) putEntry(key, name, value string) {
	if p.params.Get(key) == nil {
		p.params.Put(key, &userfile.Node{At: p.params.At})
	}
	p.last, p.lastIsCEL = p.scalar(value), true
	p.params.Get(key).Put(name, p.last)
}

// splitLists makes a list of each value whose param takes one.
func (p *flagParams) splitLists() {
	for _, param := range p.params.Children {
		field, known := p.fields[strings.ToLower(param.Key)]
		if !known || field.Type.Kind() != reflect.Slice {
			continue
		}
		param.Kind = userfile.List
		for item := range strings.SplitSeq(param.Text, ",") {
			param.Children = append(param.Children, p.scalar(item))
		}
	}
}

func (p *flagParams) scalar(text string) *userfile.Node {
	return &userfile.Node{At: p.params.At, Kind: userfile.Scalar, Text: text}
}
