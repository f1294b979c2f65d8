package userfile

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Kind is the shape of a [Node].
type Kind uint8

// The shapes of YAML.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

func (k Kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "a map of keys"}[k]
}

// Node is a YAML value, with aliases and merges expanded. A nil Node reads as null.
type Node struct {
	// At is where the value starts, or its key.
	At   Position
	Kind Kind
	// plain is set for a scalar that was neither quoted nor tagged.
	plain bool
	// Key is set on the children of a Map.
	Key string
	// Text is a scalar as it was written, without quotes.
	Text     string
	Children []*Node
	// value is a scalar's bool, int64 or float64, and nil for text.
	value any
	// start is where a scalar starts in the text that was parsed.
	start textStart
}

// NewScalar returns a node that holds a string, a bool, an int64 or a float64.
func NewScalar(value any) *Node {
	n := &Node{Kind: Scalar}
	n.set(value)
	return n
}

func (n *Node) set(value any) {
	if text, ok := value.(string); ok {
		n.Text, n.value, n.plain = text, nil, false
		return
	}
	n.value, n.plain = value, false
	if n.Text == "" {
		n.Text = string(n.JSON())
	}
}

// IsNull reports whether the value is absent or null.
func (n *Node) IsNull() bool { return n == nil || n.Kind == Null }

// Get returns the value of a key, or nil.
func (n *Node) Get(key string) *Node { return n.find(func(c *Node) bool { return c.Key == key }) }

// GetFold is [Node.Get] in any letter case.
func (n *Node) GetFold(key string) *Node {
	return n.find(func(c *Node) bool { return strings.EqualFold(c.Key, key) })
}

func (n *Node) find(match func(*Node) bool) *Node {
	if n == nil || n.Kind != Map {
		return nil
	}
	if i := slices.IndexFunc(n.Children, match); i >= 0 {
		return n.Children[i]
	}
	return nil
}

// String returns a scalar's text, and nothing for any other node.
func (n *Node) String() string {
	if n == nil || n.Kind != Scalar {
		return ""
	}
	return n.Text
}

// Put sets a key of a map, in place if it is there already.
func (n *Node) Put(key string, value *Node) {
	n.Kind, value.Key = Map, key
	if i := slices.IndexFunc(n.Children, func(c *Node) bool { return c.Key == key }); i >= 0 {
		n.Children[i] = value
		return
	}
	n.Children = append(n.Children, value)
}

// Remove deletes a key of a map, in any letter case.
func (n *Node) Remove(key string) {
	if n != nil && n.Kind == Map {
		n.Children = slices.DeleteFunc(n.Children, func(c *Node) bool { return strings.EqualFold(c.Key, key) })
	}
}

// Copy returns a deep copy.
func (n *Node) Copy() *Node {
	if n == nil {
		return nil
	}
	c := *n
	c.Children = make([]*Node, len(n.Children))
	for i, child := range n.Children {
		c.Children[i] = child.Copy()
	}
	return &c
}

// ShallowCopy returns a copy that shares the children.
func (n *Node) ShallowCopy() *Node {
	c := *n
	c.Children = slices.Clone(n.Children)
	return &c
}

// Walk visits the node and all below it.
func (n *Node) Walk(visit func(*Node)) {
	if n == nil {
		return
	}
	visit(n)
	for _, child := range n.Children {
		child.Walk(visit)
	}
}

// Plain reports whether the node is a scalar that was not quoted.
func (n *Node) Plain() bool { return n.plain }

// TakeOldBooleans reads yes, no, on, off, y and n as booleans where they are not quoted, as YAML 1.1 does.
func (n *Node) TakeOldBooleans() {
	n.Walk(func(n *Node) {
		if value, ok := oldBoolean(n.Text); ok && n.plain {
			n.value = value
		}
	})
}

func oldBoolean(text string) (value, ok bool) {
	switch text {
	case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
		return true, true
	case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
		return false, true
	}
	return false, false
}

// Value returns nil, a string, a bool, an int64, a float64, a []any or a map[string]any.
func (n *Node) Value() any {
	switch {
	case n.IsNull():
		return nil
	case n.Kind == List:
		list := make([]any, len(n.Children))
		for i, child := range n.Children {
			list[i] = child.Value()
		}
		return list
	case n.Kind == Map:
		entries := make(map[string]any, len(n.Children))
		for _, child := range n.Children {
			entries[child.Key] = child.Value()
		}
		return entries
	case n.value != nil:
		return n.value
	default:
		return n.Text
	}
}

// JSON returns the value with its keys in their written order.
func (n *Node) JSON() []byte { return n.appendJSON(nil) }

func (n *Node) appendJSON(out []byte) []byte {
	if n.IsNull() || n.Kind == Scalar {
		text, _ := json.Marshal(n.Value()) // numbers are finite, so this cannot fail
		return append(out, text...)
	}
	brackets := "[]"
	if n.Kind == Map {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i, child := range n.Children {
		if i > 0 {
			out = append(out, ',')
		}
		if n.Kind == Map {
			key, _ := json.Marshal(child.Key)
			out = append(append(out, key...), ':')
		}
		out = child.appendJSON(out)
	}
	return append(out, brackets[1])
}

// Number reads decimal text as an int64, or else as a finite float64.
func Number(text string) (any, bool) {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return whole, true
	}
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil && !math.IsInf(number, 0) && !math.IsNaN(number)
}
