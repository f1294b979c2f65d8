package userfile

import (
	"bytes"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

// Encode is the reverse of [Decoder.Decode]. It leaves out the zero fields of structs.
func Encode(value any) *Node { return encode(reflect.ValueOf(value)) }

func encode(v reflect.Value) *Node {
	isIndirect := v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface
	if !v.IsValid() || isIndirect && v.IsNil() {
		return &Node{}
	}
	switch value := v.Interface().(type) {
	case *Node:
		return value.Copy()
	case time.Duration:
		return NewScalar(value.String())
	case encoding.TextMarshaler:
		text, _ := value.MarshalText() // it was decoded from text
		return NewScalar(string(text))
	}
	switch {
	case isIndirect:
		return encode(v.Elem())
	case v.Kind() == reflect.Struct:
		return encodeStruct(v)
	case v.Kind() == reflect.Map:
		return encodeMap(v)
	case v.Kind() == reflect.Slice:
		n := &Node{Kind: List}
		for _, item := range v.Seq2() {
			n.Children = append(n.Children, encode(item))
		}
		return n
	}
	return NewScalar(scalarOf(v))
}

func encodeStruct(v reflect.Value) *Node {
	n := &Node{Kind: Map}
	for _, f := range Fields(v.Type()) {
		value, err := v.FieldByIndexErr(f.Index) // it fails inside an embedded struct that is nil
		if err == nil && (f.Always || !isEmpty(value)) {
			n.Put(f.Key, encode(value))
		}
	}
	return n
}

func encodeMap(v reflect.Value) *Node {
	n := &Node{Kind: Map}
	for key, value := range v.Seq2() {
		child := encode(value)
		child.Key = key.String()
		n.Children = append(n.Children, child)
	}
	slices.SortFunc(n.Children, func(a, b *Node) int { return strings.Compare(a.Key, b.Key) })
	return n
}

func scalarOf(v reflect.Value) any {
	switch {
	case v.Kind() == reflect.Bool:
		return v.Bool()
	case v.CanInt():
		return v.Int()
	case v.CanUint():
		return int64(v.Uint())
	case v.CanFloat():
		return v.Float()
	}
	return fmt.Sprint(v.Interface())
}

func isEmpty(v reflect.Value) bool { return v.IsZero() || v.Kind() == reflect.Slice && v.Len() == 0 }

// YAML returns the value as text that reads back the same in YAML 1.1 and 1.2.
func (n *Node) YAML() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(n.yamlNode()); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}

func (n *Node) yamlNode() *yaml.Node {
	switch {
	case n.Kind == Scalar && n.value == nil:
		return yamlText(n.Text)
	case n.Kind == Scalar || n.Kind == Null:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: string(n.JSON())}
	}
	y := &yaml.Node{Kind: yaml.SequenceNode}
	if n.Kind == Map {
		y.Kind = yaml.MappingNode
	}
	for _, child := range n.Children {
		if n.Kind == Map {
			y.Content = append(y.Content, yamlText(child.Key))
		}
		y.Content = append(y.Content, child.yamlNode())
	}
	return y
}

func yamlText(text string) *yaml.Node {
	y := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if _, ambiguous := oldBoolean(text); ambiguous || text == "<<" || strings.TrimLeft(text, " \t\n") != text {
		y.Style = yaml.DoubleQuotedStyle
	}
	return y
}
