package expand

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// NoValue is what a variable with no value prints.
const NoValue = "<no value>"

// A value that must stay text is printed as a hole: its number between two private-use characters.
// It is put in only after the YAML has been parsed.
const holeStart, holeEnd = "\ue000", "\ue001"

var hole = regexp.MustCompile(holeStart + `\d+` + holeEnd)

// Output is a rendered template.
type Output struct {
	// Filled are the texts that [Output.Fill] has put a value into.
	Filled []string

	path  string
	text  []byte
	holes []string
	// lines holds the source line of each line of text.
	lines []int32
	// blank is set while the last line has only spaces.
	blank bool
}

// Parse returns the YAML documents, with positions in the source. They need [Output.Fill].
func (o *Output) Parse(parser userfile.Parser) ([]*userfile.Node, error) {
	parser.SourceLine = func(line int) int { return int(o.lines[min(line, len(o.lines))-1]) }
	return parser.Parse(o.path, o.text)
}

// Same reports whether two outputs differ only in their holes, so that one's parse serves for both.
func (o *Output) Same(other *Output) bool { return other != nil && bytes.Equal(o.text, other.text) }

// HasHole reports whether [Output.Fill] would put a value into text.
func HasHole(text string) bool { return strings.Contains(text, holeStart) }

// Held returns the values that [Output.Fill] would put into text.
func (o *Output) Held(text string) []string {
	values := hole.FindAllString(text, -1)
	for i := range values {
		values[i] = o.fill(values[i])
	}
	return values
}

// Fill puts the values into their holes.
func (o *Output) Fill(document *userfile.Node) {
	if len(o.holes) == 0 {
		return
	}
	document.Walk(func(n *userfile.Node) {
		key, text := o.fill(n.Key), o.fill(n.Text)
		if text != n.Text && n.Plain() {
			text = withoutOwnQuotes(text)
		}
		if key != n.Key {
			n.Key, o.Filled = key, append(o.Filled, key)
		}
		if text != n.Text {
			n.Text, o.Filled = text, append(o.Filled, text)
		}
	})
}

// withoutOwnQuotes reads a value that brings its own quotes, as from printf "%q". Any other value stays as it is.
func withoutOwnQuotes(text string) string {
	isQuoted := len(text) > 1 && strings.ContainsAny(text[:1], `"'`) && text[0] == text[len(text)-1]
	if !isQuoted {
		return text
	}
	parsed, err := userfile.Parser{}.ParseOne("", []byte(text))
	if err != nil || parsed.Kind != userfile.Scalar {
		return text
	}
	return parsed.Text
}

func (o *Output) fill(text string) string {
	if !HasHole(text) {
		return text
	}
	return hole.ReplaceAllStringFunc(text, func(mark string) string {
		i, err := strconv.Atoi(mark[len(holeStart) : len(mark)-len(holeEnd)])
		if err != nil || i >= len(o.holes) {
			return mark
		}
		return o.holes[i]
	})
}

// render is the state of the render under way, and its writer.
type render struct {
	Input
	template *Template
	out      *Output
	// line is the source line that is being written.
	line int
	// derived is what functions have made of Outside in this render.
	derived Outside
}

func (r *render) Write(text []byte) (int, error) {
	if len(text) == 0 {
		return 0, nil
	}
	start, literal := r.template.textLines[&text[0]]
	if literal {
		r.line = start
	}
	if err := r.spendOutput(len(text)); err != nil {
		return 0, err
	}
	out := r.out
	for line := range bytes.Lines(text) {
		if out.blank && len(bytes.TrimSpace(line)) > 0 {
			out.lines[len(out.lines)-1], out.blank = int32(r.line), false
		}
		if line[len(line)-1] == '\n' {
			if literal {
				r.line++
			}
			out.lines, out.blank = append(out.lines, int32(r.line)), true
		}
	}
	out.text = append(out.text, text...)
	return len(text), nil
}

func (r *render) spendOutput(size int) error {
	r.Budget.output += size
	if r.Budget.output > MaxOutput {
		return fmt.Errorf("the template's output is over the limit of %d MiB", MaxOutput>>20)
	}
	return nil
}

func (r *render) work(cost int) (string, error) {
	r.Budget.work += cost
	if r.Budget.work > MaxWork {
		return "", fmt.Errorf("loops and template calls are over the limit of %d operations", MaxWork)
	}
	return "", nil
}

func (r *render) spendText(size int) error {
	r.Budget.text += min(size, maxText+1)
	if r.Budget.text > maxText {
		return fmt.Errorf("the text that functions make is over the limit of %d MiB", maxText>>20)
	}
	return nil
}

// Switch reads a word that people write for true or false.
func Switch(text string) (on, ok bool) {
	i := slices.Index([]string{"off", "no", "n", "false", "on", "yes", "y", "true"}, strings.ToLower(text))
	return i > 3, i >= 0
}

// test passes on the value of a condition. It refuses a text such as "off", which would count as true because it is not empty.
func (r *render) test(line int, value any) (any, error) {
	text, _ := value.(string)
	if on, isSwitch := Switch(text); isSwitch && !on {
		return nil, r.template.at(line).Errorf("the condition is the text %q, which would count as true: write false, without quotes", text)
	}
	return value, nil
}

// print returns what an action writes for its value.
func (r *render) print(index int, value any) (string, error) {
	action := r.template.printers[index]
	r.line = action.line
	var text string
	switch v := value.(type) {
	case nil:
		if r.Missing == nil {
			return NoValue, nil
		}
		return NoValue, r.Missing(r.template.at(r.line).Errorf("{{%s}} has no value", action.pipe))
	case int:
		return strconv.Itoa(v), nil
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64), nil
	case structure:
		return string(v), nil
	case string:
		text = v
	default:
		text = fmt.Sprint(v)
	}
	if !slices.Contains(r.Defer, text) && (r.derived[text] == quoted || !r.fromOutside(value)) {
		return text, nil
	}
	r.out.holes = append(r.out.holes, text)
	return holeStart + strconv.Itoa(len(r.out.holes)-1) + holeEnd, r.spendOutput(len(text))
}
