package userfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"gopkg.in/yaml.v3"
)

// Limits on one YAML text.
const (
	MaxYAMLSize = 8 << 20
	// MaxValues counts keys and values, with aliases expanded.
	MaxValues = 500_000
	maxDepth  = 200
)

// Parser reads YAML text into nodes. A duplicate key is an error, as one of its values would be lost.
type Parser struct {
	// SourceLine, if set, turns a line of the text into a line of the user's file.
	SourceLine func(int) int
	// Budget, if set, is shared with other texts.
	Budget *Budget
}

// Budget bounds the keys and values of several texts together. A long text counts as several values.
type Budget struct {
	Limit int
	used  int
}

const bytesPerValue = 64

// Parse returns the documents of a text, without the empty ones.
func (p Parser) Parse(path string, data []byte) ([]*Node, error) {
	data = joinSurrogates(data)
	b := builder{Parser: p, path: path, data: data, open: map[*yaml.Node]bool{}}
	if len(data) > MaxYAMLSize {
		return nil, b.at(0).Errorf("the YAML is over the limit of %d MiB", MaxYAMLSize>>20)
	}
	if b.Budget == nil {
		b.Budget = &Budget{Limit: MaxValues}
	}
	if limit := min(b.Budget.Limit, MaxValues); mostValues(data) > limit {
		return nil, b.at(0).Errorf("the YAML is over the limit of %d keys and values", limit)
	}
	var documents []*Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, b.syntaxError(data, err)
		}
		n, err := b.build(document.Content[0], 0)
		if err != nil {
			return nil, err
		}
		if !n.IsNull() {
			documents = append(documents, n)
		}
	}
}

var jsonEscape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\\\`)

// joinSurrogates respells the one thing in JSON that is not YAML: a character such as an emoji, escaped in two halves.
func joinSurrogates(data []byte) []byte {
	if !bytes.Contains(data, []byte(`\u`)) || !json.Valid(data) {
		return data
	}
	return jsonEscape.ReplaceAllFunc(data, func(escape []byte) []byte {
		var high, low rune
		if _, err := fmt.Sscanf(string(escape), `\u%4x\u%4x`, &high, &low); err != nil {
			return escape // a backslash, which escapes nothing after it
		}
		return fmt.Appendf(nil, `\U%08x`, utf16.DecodeRune(high, low))
	})
}

// ParseOne reads a text of at most one document. An empty text gives a null node.
func (p Parser) ParseOne(path string, data []byte) (*Node, error) {
	documents, err := p.Parse(path, data)
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return &Node{At: Position{File: path, Line: 1}}, nil
	case len(documents) > 1:
		return nil, documents[1].At.Errorf("a second YAML document starts here, but the file may hold only one")
	}
	return documents[0], nil
}

// mostValues bounds a text's nodes by its punctuation, before the parser spends memory on them.
func mostValues(data []byte) int {
	count := 0
	for i, c := range data {
		switch c {
		case ',', ':', '?':
			count += 2
		case '[', '{':
			count++
		case '-':
			if i+1 < len(data) && data[i+1] <= ' ' {
				count++
			}
		}
	}
	return count
}

type builder struct {
	Parser
	path string
	data []byte
	// open holds the anchors that are being expanded.
	open map[*yaml.Node]bool
}

func (b *builder) at(line int) Position {
	if b.SourceLine != nil && line > 0 {
		line = b.SourceLine(line)
	}
	return Position{File: b.path, Line: line}
}

func (b *builder) build(y *yaml.Node, depth int) (*Node, error) {
	n := &Node{At: b.at(y.Line)}
	b.Budget.used += 1 + len(y.Value)/bytesPerValue
	switch {
	case b.Budget.used > b.Budget.Limit:
		return nil, n.At.Errorf("with aliases expanded, the YAML so far is over the limit of %d keys and values", b.Budget.Limit)
	case depth > maxDepth:
		return nil, n.At.Errorf("the YAML nests deeper than the limit of %d levels", maxDepth)
	}
	switch y.Kind {
	case yaml.AliasNode:
		if b.open[y.Alias] {
			return nil, n.At.Errorf("alias *%s is inside its own anchor", y.Value)
		}
		b.open[y.Alias] = true
		defer delete(b.open, y.Alias)
		return b.build(y.Alias, depth)
	case yaml.MappingNode:
		return n, b.buildMap(n, y, depth)
	case yaml.SequenceNode:
		n.Kind, n.Children = List, make([]*Node, len(y.Content))
		for i, item := range y.Content {
			child, err := b.build(item, depth+1)
			if err != nil {
				return nil, err
			}
			n.Children[i] = child
		}
	default:
		setScalar(n, y)
		n.start = textStart{b, int32(y.Line), int32(y.Column)}
	}
	return n, nil
}

// setScalar leaves dates, infinities and unknown tags as text.
func setScalar(n *Node, y *yaml.Node) {
	n.Kind, n.Text, n.plain = Scalar, y.Value, y.Style == 0
	switch y.ShortTag() {
	case "!!null":
		n.Kind = Null
	case "!!bool":
		n.value = strings.EqualFold(y.Value, "true")
	case "!!int", "!!float":
		digits := strings.ReplaceAll(y.Value, "_", "")
		if whole, err := strconv.ParseInt(digits, 0, 64); err == nil {
			n.value = whole
		} else if number, ok := Number(digits); ok {
			n.value = number
		}
	}
}

func (b *builder) buildMap(n *Node, y *yaml.Node, depth int) error {
	n.Kind, n.Children = Map, make([]*Node, 0, len(y.Content)/2)
	index := map[string]int{}
	var merged []*Node
	for i := 0; i+1 < len(y.Content); i += 2 {
		key, at := y.Content[i], b.at(y.Content[i].Line)
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			return at.Errorf("a key must be a single value: put text with {{ or [ in quotes")
		}
		b.Budget.used += 1 + len(key.Value)/bytesPerValue
		value, err := b.build(y.Content[i+1], depth+1)
		if err != nil {
			return err
		}
		value.Key, value.At = key.Value, at
		first, twice := index[key.Value]
		switch {
		case key.ShortTag() == "!!merge" && value.Kind == List:
			merged = append(merged, value.Children...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case !twice:
			index[key.Value] = len(n.Children)
			n.Children = append(n.Children, value)
		default:
			return duplicate(value, n.Children[first])
		}
	}
	for _, source := range merged {
		if source.Kind != Map {
			return source.At.Errorf("<< merges a map of keys, not %s", source.Kind)
		}
		for _, value := range source.Children {
			if _, own := index[value.Key]; !own {
				index[value.Key] = len(n.Children)
				n.Children = append(n.Children, value)
			}
		}
	}
	return nil
}

func duplicate(second, first *Node) error {
	return second.At.Errorf("duplicate key %q: it is also on line %d", second.Key, first.At.Line)
}

var (
	syntaxPrefix    = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	slashComment    = regexp.MustCompile(`^\s*//`)
	barePattern     = regexp.MustCompile(`^[^"'#]*[:-] \*\W`)
	errNoBreakSpace = errors.New("the line has a no-break space: YAML takes only plain spaces")
)

// syntaxError names the first line at which the text stops being YAML. The library gives the line
// where the enclosing block began, or none, so this searches for the fewest lines that fail with the same error.
func (b *builder) syntaxError(data []byte, err error) error {
	const searchedSize = 256 << 10
	prefix := syntaxPrefix.FindStringSubmatch(err.Error())
	if prefix == nil {
		return b.at(0).Wrap(err)
	}
	problem := err.Error()[len(prefix[0]):]
	if strings.HasPrefix(problem, "unknown anchor") {
		// The library quotes the name, which may be a password that begins with an asterisk.
		problem = "unknown anchor: define it, or quote a text that begins with *"
	}
	line, _ := strconv.Atoi(prefix[1])
	if len(data) > searchedSize {
		return b.at(line).Errorf("not valid YAML: %s", problem)
	}
	lines := bytes.SplitAfter(data, []byte("\n"))
	low, high := max(line, 1), len(lines)
	for low < high {
		if middle := (low + high) / 2; failsWith(bytes.Join(lines[:middle], nil), err) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	text := lines[high-1]
	indent := text[:len(text)-len(bytes.TrimLeft(text, " \t-"))]
	switch {
	case bytes.Contains(indent, []byte("\t")):
		return b.at(high).Errorf("the line is indented with a tab: YAML takes only spaces")
	case bytes.HasPrefix(text, []byte("```")):
		return b.at(high).Errorf("the line is a Markdown fence: remove it")
	case barePattern.Match(text):
		return b.at(high).Errorf("not valid YAML: quote a text that begins with *")
	}
	// A no-break space after a colon makes the key into text, and the parser notices only on the next line.
	for line := high; line > max(high-2, 0); line-- {
		if bytes.Contains(lines[line-1], []byte("\u00a0")) {
			return b.at(line).Wrap(errNoBreakSpace)
		}
	}
	if line := slices.IndexFunc(lines[:high], slashComment.Match); line >= 0 && line >= high-3 {
		return b.at(line + 1).Errorf("the line is a // comment: remove it, or start it with #")
	}
	return b.at(high).Errorf("not valid YAML: %s", problem)
}

func failsWith(data []byte, want error) bool {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		if err := decoder.Decode(new(yaml.Node)); err != nil {
			return err.Error() == want.Error()
		}
	}
}
