package operator

import (
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/plimsoll/plimsoll/internal/redact"
)

// maxCopiedSize keeps a scenario readable. A larger file that needs no change is read from the cluster.
const maxCopiedSize = 16 << 10

// copyOf returns a mounted file as the process needs it, unless the file had better be read from the cluster.
func (p *process) copyOf(file mountedFile) (text string, canCopy bool) {
	original, isText := file.store.texts[file.key]
	if !isText {
		return "", false
	}
	hasSecret := false
	config := parseConfig(file.key, literal(original))
	isChanged := config.edit(func(name, value string) string {
		adapted := p.adapt(name, value)
		hasSecret = hasSecret || p.isSecret(name, adapted)
		return adapted
	})
	if tree, isTree := config.(yamlConfig); isTree && isManagerConfig(tree[0]) {
		p.completeManagerConfig(tree[0])
		isChanged = true
	}
	redactor := p.drafter.shipped.redactor
	if !isChanged {
		return literal(original), len(original) <= maxCopiedSize && !hasSecret && redactor.Text(original) == original
	}
	config.edit(p.conceal)
	return p.concealWithin(file.key, config.text()), true
}

// concealWithin asks for the secrets of a file that are no setting's value, such as a key that takes several lines.
func (p *process) concealWithin(file, text string) string {
	parts := strings.Split(p.drafter.shipped.redactor.Text(text), redact.Mark)
	for i := 1; i < len(parts); i++ {
		what := fmt.Sprintf("secret %d of those that were left out of %s", i, file)
		parts[i] = p.askThroughVariable(file+" secret", what) + parts[i]
	}
	return strings.Join(parts, "")
}

// config is a configuration file in the process step's syntax.
type config interface {
	// edit replaces each setting's value with what change returns, and reports whether any differs.
	edit(change func(name, value string) string) (isChanged bool)
	text() string
}

func parseConfig(name, text string) config {
	var documents yamlConfig
	isLines := slices.Contains([]string{".toml", ".ini", ".properties", ".env"}, path.Ext(name))
	for decoder := yaml.NewDecoder(strings.NewReader(text)); !isLines; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) && len(documents) > 0 {
			return documents
		}
		isLines = err != nil || document.Content[0].Kind == yaml.ScalarNode
		documents = append(documents, document.Content...)
	}
	return lineConfig(slices.Collect(strings.Lines(text)))
}

// yamlConfig is the documents of a YAML or JSON file. Each value keeps its style, so JSON stays JSON.
type yamlConfig []*yaml.Node

func (c yamlConfig) edit(change func(name, value string) string) (isChanged bool) {
	var visit func(name string, n *yaml.Node)
	visit = func(name string, n *yaml.Node) {
		n.HeadComment, n.LineComment, n.FootComment = "", "", "" // a comment may hold a secret too
		for i, child := range n.Content {
			switch {
			case n.Kind != yaml.MappingNode:
				visit(name, child)
			case i%2 == 1:
				visit(strings.TrimPrefix(name+"."+keyAt(n, i-1), "."), child)
			default:
				child.HeadComment, child.LineComment, child.FootComment = "", "", ""
			}
		}
		if n.Kind != yaml.ScalarNode {
			return
		}
		if value := change(name, n.Value); value != n.Value {
			n.Value, n.Tag, isChanged = value, "", true
		}
	}
	for _, document := range c {
		visit("", document)
	}
	return isChanged
}

// keyAt returns a key of a map. In a pair of name and value, as in a container's env, the name is the value's key.
func keyAt(mapping *yaml.Node, i int) string {
	key, name := mapping.Content[i].Value, lookUp(mapping, "name")
	if key == "value" && name != nil {
		return name.Value
	}
	return key
}

func (c yamlConfig) text() string {
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	for _, document := range c {
		_ = encoder.Encode(document) // the nodes come from the decoder, and a Builder takes any write
	}
	_ = encoder.Close()
	return out.String()
}

// lineConfig is a file with a setting on each line, such as TOML or INI.
type lineConfig []string

var (
	sectionLine = regexp.MustCompile(`^\s*\[+([\w.-]+)\]+\s*$`)
	commentLine = regexp.MustCompile(`^\s*[#;]`)
	// settingLine gives what comes before the value, the key, and the rest.
	settingLine = regexp.MustCompile(`(?s)^(\s*(?:export\s+)?([\w.-]+)(?:\s*=\s*|:\s+|\s+))(\S.*)$`)
	// lineValue finds the value in that rest: between quotes, or else up to a comment or a final semicolon.
	lineValue = regexp.MustCompile(`^(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*?)(?:\s+[#;].*|;)?\s*$)`)
)

func (c lineConfig) edit(change func(name, value string) string) (isChanged bool) {
	section := ""
	for i, line := range c {
		if parts := sectionLine.FindStringSubmatch(line); parts != nil {
			section = parts[1] + "."
		}
		if parts := settingLine.FindStringSubmatch(line); parts != nil {
			before, value, after := cutValue(parts[3])
			c[i] = parts[1] + before + change(section+parts[2], value) + after
			isChanged = isChanged || c[i] != line
		}
	}
	return isChanged
}

// cutValue splits what follows a key around the whole of its value.
func cutValue(text string) (before, value, after string) {
	bounds := lineValue.FindStringSubmatchIndex(text)
	for group := 2; group < len(bounds); group += 2 {
		if start, end := bounds[group], bounds[group+1]; start >= 0 {
			return text[:start], text[start:end], text[end:]
		}
	}
	return "", text, ""
}

// text leaves out the lines of comments, which may hold a secret too.
func (c lineConfig) text() string {
	return strings.Join(slices.DeleteFunc(slices.Clone(c), commentLine.MatchString), "")
}

// lookUp follows keys through maps. It returns nil if one is absent.
func lookUp(n *yaml.Node, keys ...string) *yaml.Node {
	if n == nil || len(keys) == 0 {
		return n
	}
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == keys[0] {
			return lookUp(n.Content[i+1], keys[1:]...)
		}
	}
	return nil
}

// isManagerConfig reports whether a file has the keys of controller-runtime's former ControllerManagerConfiguration,
// which many operators have copied into a kind of their own.
func isManagerConfig(root *yaml.Node) bool {
	marks := 0
	for _, keys := range [][]string{
		{"health", "healthProbeBindAddress"}, {"metrics", "bindAddress"}, {"webhook", "port"},
		{"leaderElection", "leaderElect"}, {"internalCertManagement"},
	} {
		marks += pointsIf(lookUp(root, keys...) != nil, 1)
	}
	return marks >= 2 && lookUp(root, "apiVersion") != nil
}

// completeManagerConfig adds the keys whose defaults suit only a pod.
func (p *process) completeManagerConfig(root *yaml.Node) {
	p.hasManagerConfig = true
	if probed, _ := p.probe(); probed != 0 && p.ports.numbered(probed) == nil {
		put(root, "health", "healthProbeBindAddress", loopback+":"+p.ports.move(healthRole, probed))
	}
	if p.ports.named(metricsRole) == nil {
		put(root, "metrics", "bindAddress", loopback+":"+p.ports.move(metricsRole, 0))
	}
	if len(p.Webhooks) > 0 {
		put(root, "webhook", "host", loopback)
		put(root, "webhook", "port", p.ports.move(webhookRole, p.webhookTarget))
		put(root, "webhook", "certDir", p.certificateFolder())
	}
}

// put sets a key in a section of the root, in the style of the root's own keys.
func put(root *yaml.Node, section, key, value string) {
	style := root.Content[0].Style
	set := func(parent *yaml.Node, key string, child yaml.Node) {
		if existing := lookUp(parent, key); existing != nil {
			*existing = child
		} else {
			parent.Content = append(parent.Content, &yaml.Node{Kind: yaml.ScalarNode, Style: style, Value: key}, &child)
		}
	}
	if existing := lookUp(root, section); existing == nil || existing.Kind != yaml.MappingNode {
		set(root, section, yaml.Node{Kind: yaml.MappingNode})
	}
	scalar := yaml.Node{Kind: yaml.ScalarNode, Style: style, Value: value}
	if key == "port" {
		scalar.Style = 0 // it becomes a number
	}
	set(lookUp(root, section), key, scalar)
}
