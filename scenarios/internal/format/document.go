package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/expand"
)

// template reads and parses a resolved path, once.
func (l *loader) template(file string) (*expand.Template, error) {
	if t := l.templates[file]; t != nil {
		return t, nil
	}
	source, err := l.folder.read(file)
	if err != nil {
		return nil, err
	}
	t, err := expand.Parse(file, source)
	if err == nil {
		l.templates[file] = t
	}
	return t, err
}

// render runs a template at load time, and parses what it gives. The documents are not yet filled.
func (l *loader) render(t *expand.Template, params map[string]any, parser userfile.Parser) ([]*userfile.Node, *expand.Output, error) {
	variables, err := l.variablesFor(t, params)
	if err != nil {
		return nil, nil, err
	}
	l.seeded = l.seeded || t.Random
	out, err := t.Render(expand.Input{
		Variables: variables, Outside: l.untrusted, Missing: l.missing,
		Random: l.random, Include: l.folder.include, Budget: &l.budget,
	})
	if err != nil {
		if _, reads := t.Variables[nodesVariable]; reads && l.options.Cluster.Nodes == 0 && strings.HasSuffix(err.Error(), "division by zero") {
			err = fmt.Errorf("%w (.Nodes is %d: see --nodes)", err, *l.nodes)
		}
		return nil, nil, err
	}
	l.untrusted = out.Outside
	documents, err := out.Parse(parser)
	return documents, out, err
}

// document renders the scenario or a module.
func (l *loader) document(t *expand.Template, file string, params map[string]any) (*userfile.Node, error) {
	documents, out, err := l.render(t, params, userfile.Parser{Warn: l.lenience(), Budget: &l.scenarioValues})
	if err != nil {
		return nil, err
	} else if len(documents) == 0 {
		return &userfile.Node{At: Position{File: file, Line: 1}}, nil
	}
	if len(documents) > 1 {
		if err := l.doubt(documents[1].At.Errorf("a second YAML document starts here, but only the first is read")); err != nil {
			return nil, err
		}
	}
	root := documents[0]
	if err := l.openText(root, out); err != nil {
		return nil, err
	}
	if out.Fill(root); !l.strict {
		root.TakeOldBooleans()
	}
	return root, nil
}

// openText deals with text that is itself read as YAML or by a shell, while values from outside are still held back.
func (l *loader) openText(root *userfile.Node, out *expand.Output) error {
	var problems []error
	for _, section := range []string{"setup", "steps", "teardown"} {
		steps := root.GetFold(section)
		if steps == nil {
			continue
		}
		for _, step := range steps.Children {
			if n := step.GetFold("apply").GetFold("manifest"); n.String() != "" {
				documents, err := l.embedded(n)
				*n = userfile.Node{At: n.At, Key: n.Key, Kind: userfile.List, Children: documents}
				problems = append(problems, err)
			}
			if n := step.GetFold("patch").GetFold("patch"); n.String() != "" {
				documents, err := l.embedded(n)
				if problems = append(problems, err); len(documents) == 1 {
					n.Kind, n.Children = documents[0].Kind, documents[0].Children
				}
			}
			command := step.GetFold("exec").GetFold("command")
			if strings.ContainsAny(strings.Join(out.Held(command.String()), ""), "`$;&|<>()\\\"'\n*?#") {
				problems = append(problems, command.At.Errorf("a value from outside has characters that the shell would act on: write command as a list, or pass the value in env"))
			}
		}
	}
	return errors.Join(problems...)
}

// embedded parses the YAML in a scalar, which as a block starts on the line after its key.
func (l *loader) embedded(n *userfile.Node) ([]*userfile.Node, error) {
	sourceLine := func(line int) int { return n.At.Line + line*min(strings.Count(n.Text, "\n"), 1) }
	return userfile.Parser{Warn: l.lenience(), SourceLine: sourceLine, Budget: &l.scenarioValues}.Parse(n.At.File, []byte(n.Text))
}

func (l *loader) decode(n *userfile.Node, into any) error {
	return (&userfile.Decoder{Warn: l.lenience()}).Decode(n, into)
}

// overwrite applies settings such as Namespace.Prefix=x.
func overwrite(root *userfile.Node, settings []string) error {
	for _, setting := range settings {
		path, value, ok := strings.Cut(setting, "=")
		if !ok {
			return fmt.Errorf("--overwrite-test-config %q is not Field.Path=value", setting)
		}
		at, n := Position{File: "--overwrite-test-config " + setting}, root
		for key := range strings.SplitSeq(path, ".") {
			if n.Kind != userfile.Map && !n.IsNull() {
				return at.Errorf("%s is %s, which has no fields", n.Key, n.Kind)
			}
			if n.GetFold(key) == nil {
				n.Put(key, &userfile.Node{At: at})
			}
			n = n.GetFold(key)
		}
		*n = userfile.Node{At: at, Key: n.Key, Kind: userfile.Scalar, Text: value}
		if err := new(userfile.Decoder).Decode(pathTo(at, path, value), new(File)); err != nil {
			return err
		}
	}
	return nil
}

// pathTo returns a document with one setting, to check it by itself.
func pathTo(at Position, path, value string) *userfile.Node {
	n := &userfile.Node{At: at, Kind: userfile.Scalar, Text: value}
	for _, key := range slices.Backward(strings.Split(path, ".")) {
		parent := &userfile.Node{At: at}
		parent.Put(key, n)
		n = parent
	}
	return n
}
