// Package expand renders ClusterLoader2's templates. It bounds their work, maps each line of the output
// to its line in the source, and keeps values from outside from changing the structure of the YAML.
package expand

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// Limits on a template, and on the renders that share a [Budget].
const (
	MaxSource = 2 << 20
	MaxOutput = 4 << 20
	// MaxWork counts loop turns and the words of the actions in them.
	MaxWork = 1_000_000
	// maxText is the bytes that functions may return.
	maxText    = 32 << 20
	maxActions = 50_000
	// callCost keeps recursion between named templates to a shallow stack.
	callCost = 100
)

// Budget is what renders have used of the limits.
type Budget struct{ work, text, output int }

// Input is what one render is given.
type Input struct {
	Variables map[string]any
	Outside   Outside
	// Defer lists words that differ between renders, and that YAML would read as text. See [Output.Same].
	Defer []string
	// Missing is told of each action that prints a variable with no value. An error from it ends the render.
	Missing func(error) error
	// Failed, if set, is told of a function that fails, which then gives its zero value.
	Failed func()
	Random *rand.Rand
	// Include reads a file for IncludeFile, or else for IncludeEmbedFile.
	Include func(path string, besideProgram bool) ([]byte, error)
	Budget  *Budget
}

// Template is a parsed template. It is not safe for concurrent use.
type Template struct {
	// Variables are those that the template reads, each with the default that it gives, as written.
	Variables map[string]string
	// Random is set if it calls a function that depends on the seed.
	Random bool

	path     string
	source   []byte
	newlines []int
	parsed   *template.Template
	// textLines finds a piece of literal text by its first byte, since that very slice is what gets written.
	textLines map[*byte]int
	printers  []printer
	render    render

	requirements []requirement
}

// printer is an action that prints.
type printer struct {
	line int
	pipe *parse.PipeNode
}

// Parse reads a template. Errors call it path.
func Parse(path string, source []byte) (*Template, error) {
	t := &Template{path: path, source: source, Variables: map[string]string{}, textLines: map[*byte]int{}}
	if len(source) > MaxSource || bytes.Count(source, []byte("{{")) > maxActions {
		return nil, t.at(0).Errorf("the file is over the limit of %d MiB or %d template actions", MaxSource>>20, maxActions)
	}
	if line := lineOverWordLimit(source); line > 0 {
		return nil, t.at(line).Errorf("the template's actions are over the limit of %d words", MaxWork/4)
	}
	for i, c := range source {
		if c == '\n' {
			t.newlines = append(t.newlines, i)
		}
	}
	t.render.template, t.render.derived = t, Outside{}
	functions := t.render.functions()
	for name, function := range functions {
		functions[name] = t.render.followed(name, function)
	}
	var err error
	t.parsed, err = template.New("_file").Funcs(functions).Parse(string(source))
	if err != nil {
		return nil, t.place(err)
	}
	t.parsed.Funcs(template.FuncMap{"_print": t.render.print, "_work": t.render.work, "_test": t.render.test})
	for _, named := range t.parsed.Templates() {
		t.meter(named.Root, callCost)
	}
	return t, nil
}

// lineOverWordLimit bounds the parser's memory: it returns the line where actions pass the limit on words, or 0.
func lineOverWordLimit(source []byte) int {
	words, line, inAction := 0, 1, false
	for i, c := range source {
		switch {
		case c == '\n':
			line++
		case c == '{' && bytes.HasPrefix(source[i:], []byte("{{")):
			inAction = true
		case c == '}' && bytes.HasPrefix(source[i:], []byte("}}")):
			inAction = false
		}
		if inAction && (c <= ' ' || c == '|' || c == '(') {
			words++
		}
		if words > MaxWork/4 {
			return line
		}
	}
	return 0
}

func (t *Template) at(line int) userfile.Position { return userfile.Position{File: t.path, Line: line} }

func (t *Template) lineOf(node parse.Node) int {
	before, _ := slices.BinarySearch(t.newlines, int(node.Position()))
	return before + 1
}

// meter instruments a body that can run many times, so that each run of it counts toward MaxWork.
func (t *Template) meter(body *parse.ListNode, cost int) {
	cost += t.instrument(body)
	pipe := &parse.PipeNode{NodeType: parse.NodePipe, Pos: body.Pos, Cmds: []*parse.CommandNode{call("_work", cost, body.Pos)}}
	body.Nodes = slices.Insert(body.Nodes, 0, parse.Node(&parse.ActionNode{NodeType: parse.NodeAction, Pos: body.Pos, Pipe: pipe}))
}

// instrument sends all that is printed through _print, and returns the cost of running the list once.
func (t *Template) instrument(list *parse.ListNode) (cost int) {
	if list == nil {
		return 0
	}
	for _, node := range list.Nodes {
		cost++
		switch n := node.(type) {
		case *parse.TextNode:
			if len(n.Text) > 0 {
				t.textLines[&n.Text[0]] = t.lineOf(n)
			}
		case *parse.ActionNode:
			cost += t.survey(n.Pipe)
			if len(n.Pipe.Decl) == 0 {
				written := *n.Pipe
				n.Pipe.Cmds = append(n.Pipe.Cmds, call("_print", len(t.printers), n.Pos))
				t.printers = append(t.printers, printer{t.lineOf(n), &written})
			}
		case *parse.IfNode:
			cost += t.survey(n.Pipe) + t.instrument(n.List) + t.instrument(n.ElseList)
			t.instrumentCondition(n.Pipe)
		case *parse.WithNode:
			cost += t.survey(n.Pipe) + t.instrument(n.List) + t.instrument(n.ElseList)
		case *parse.RangeNode:
			t.meter(n.List, 1)
			cost += t.survey(n.Pipe) + t.instrument(n.ElseList)
		case *parse.TemplateNode:
			cost += t.survey(n.Pipe)
		}
	}
	return cost
}

// instrumentCondition sends a condition through _test, and likewise the operands of its and, or and not.
func (t *Template) instrumentCondition(pipe *parse.PipeNode) {
	words := pipe.Cmds[0].Args
	if function, ok := words[0].(*parse.IdentifierNode); ok && slices.Contains([]string{"and", "or", "not"}, function.Ident) {
		for i, word := range words[1:] {
			switch word.(type) {
			case *parse.FieldNode, *parse.VariableNode:
				command := &parse.CommandNode{NodeType: parse.NodeCommand, Args: []parse.Node{word}}
				word = &parse.PipeNode{NodeType: parse.NodePipe, Pos: word.Position(), Cmds: []*parse.CommandNode{command}}
			}
			if operand, ok := word.(*parse.PipeNode); ok {
				t.instrumentCondition(operand)
				words[i+1] = operand
			}
		}
	}
	pipe.Cmds = append(pipe.Cmds, call("_test", t.lineOf(pipe), pipe.Pos))
}

func call(function string, argument int, pos parse.Pos) *parse.CommandNode {
	number := &parse.NumberNode{NodeType: parse.NodeNumber, Pos: pos, IsInt: true, Int64: int64(argument), Text: strconv.Itoa(argument)}
	return &parse.CommandNode{NodeType: parse.NodeCommand, Pos: pos, Args: []parse.Node{parse.NewIdentifier(function).SetPos(pos), number}}
}

// survey notes the variables and functions of a pipeline, and returns how many words it has.
func (t *Template) survey(pipe *parse.PipeNode) (words int) {
	if pipe == nil {
		return 0
	}
	for _, command := range pipe.Cmds {
		words += t.surveyCommand(command)
	}
	return words
}

func (t *Template) surveyCommand(command *parse.CommandNode) (words int) {
	t.noteRequirement(command)
	function := ""
	for i, word := range command.Args {
		words++
		switch w := word.(type) {
		case *parse.PipeNode:
			words += t.survey(w)
		case *parse.ChainNode:
			inner, _ := w.Node.(*parse.PipeNode)
			words += t.survey(inner)
		case *parse.IdentifierNode:
			function = w.Ident
			t.Random = t.Random || strings.HasPrefix(function, "Rand") && function != "RandDataWithSeed"
		}
		variable := variableOf(word, function == "index" && i == 2)
		if variable == "" || t.Variables[variable] != "" {
			continue
		}
		t.Variables[variable] = ""
		if function == "DefaultParam" && i == 1 && len(command.Args) == 3 {
			t.Variables[variable] = command.Args[2].String()
		}
	}
	return words
}

// variableOf returns the variable that a word reads, as in .NAME, $.NAME or index . "NAME", or nothing.
func variableOf(word parse.Node, isIndexKey bool) string {
	switch w := word.(type) {
	case *parse.FieldNode:
		return w.Ident[0]
	case *parse.VariableNode:
		if len(w.Ident) > 1 && w.Ident[0] == "$" {
			return w.Ident[1]
		}
	case *parse.StringNode:
		if isIndexKey {
			return w.Text
		}
	}
	return ""
}

// Render runs the template.
func (t *Template) Render(in Input) (*Output, error) {
	if in.Budget == nil {
		in.Budget = &Budget{}
	}
	out := &Output{path: t.path, text: make([]byte, 0, len(t.source)), lines: []int32{1}, blank: true}
	t.render.Input, t.render.out, t.render.line = in, out, 1
	clear(t.render.derived)
	err := t.parsed.Execute(&t.render, in.Variables)
	if errors.Is(err, errNotGiven) {
		return nil, cmp.Or(t.notGiven(in.Variables), t.place(err))
	}
	if err != nil {
		return nil, t.place(err)
	}
	return out, nil
}

var action = regexp.MustCompile(`\{\{.*\}\}`)

// WithoutActions returns the source with each line's text from the first {{ to the last }} erased.
func (t *Template) WithoutActions() []byte { return action.ReplaceAll(t.source, nil) }

var (
	templateError = regexp.MustCompile(`(?s)^template: _file:(\d+)(?::\d+)?: (?:executing "[^"]*" at <(.*?)>: )?(?:error calling \w+: )?(.*)$`)
	undefined     = regexp.MustCompile(`^function "(.*)" not defined$`)
)

// place rewrites an error of text/template to name the user's file.
func (t *Template) place(err error) error {
	if placed, ok := errs.As[*userfile.Error](err); ok && placed.At.File == t.path {
		return placed
	}
	parts := templateError.FindStringSubmatch(err.Error())
	if parts == nil {
		return t.at(t.render.line).Wrap(err)
	}
	line, _ := strconv.Atoi(parts[1])
	where, problem := parts[2], strings.ReplaceAll(parts[3], " at _file:", " on line ")
	if name := undefined.FindStringSubmatch(problem); name != nil {
		problem += userfile.Hint(name[1], slices.Sorted(maps.Keys(t.render.functions())))
	} else if problem == "unexpected EOF" {
		problem = "an {{if}}, {{range}} or {{with}} has no {{end}}"
	}
	if where == "" || strings.HasPrefix(where, "_") {
		return t.at(line).Errorf("%s", problem)
	}
	return t.at(line).Errorf("{{%s}}: %s", where, problem)
}
