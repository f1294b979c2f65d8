package podview

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Labels is an interned label set, which a labels.Selector can match. Equal sets are ==.
type Labels struct {
	// pairs is "key=value," for each label, sorted. The API allows neither sign in a label.
	pairs Text
}

// NewLabels interns a label set.
func NewLabels(set map[string]string) Labels {
	keys := make([]string, 0, 16)
	for key := range set {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	text := make([]byte, 0, 512)
	for _, key := range keys {
		text = append(text, key...)
		text = append(text, '=')
		text = append(text, set[key]...)
		text = append(text, ',')
	}
	return Labels{Intern(string(text))}
}

// All yields the labels, sorted by key.
func (l Labels) All() iter.Seq2[string, string] { return pairsOf(l.pairs) }

// Lookup returns a label's value, and whether the label is there.
func (l Labels) Lookup(label string) (string, bool) {
	for key, value := range l.All() {
		if key == label {
			return value, true
		}
	}
	return "", false
}

// Has reports whether the label is there.
func (l Labels) Has(label string) bool {
	_, ok := l.Lookup(label)
	return ok
}

// Get returns a label's value, or "".
func (l Labels) Get(label string) string {
	value, _ := l.Lookup(label)
	return value
}

// Ports is the interned set of a pod's named container ports. Equal sets are ==.
type Ports struct {
	// pairs is "name/protocol=number," for each port, in the order in which names resolve.
	pairs Text
}

// Find resolves a named target port: in containers first, then in restartable init containers.
func (p Ports) Find(name string, protocol corev1.Protocol) (int32, bool) {
	for key, value := range pairsOf(p.pairs) {
		if n, proto, _ := strings.Cut(key, "/"); n == name && proto == string(orTCP(protocol)) {
			number, err := strconv.ParseInt(value, 10, 32)
			return int32(number), err == nil
		}
	}
	return 0, false
}

func namedPorts(spec *corev1.PodSpec) Ports {
	text := make([]byte, 0, 128)
	add := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if port.Name != "" {
				text = append(text, port.Name...)
				text = append(text, '/')
				text = append(text, orTCP(port.Protocol)...)
				text = append(text, '=')
				text = strconv.AppendInt(text, int64(port.ContainerPort), 10)
				text = append(text, ',')
			}
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i])
	}
	for i := range spec.InitContainers {
		if c := &spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			add(c)
		}
	}
	return Ports{Intern(string(text))}
}

func orTCP(protocol corev1.Protocol) corev1.Protocol {
	if protocol == "" {
		return corev1.ProtocolTCP
	}
	return protocol
}

func pairsOf(text Text) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for rest := text.String(); rest != ""; {
			var pair string
			pair, rest, _ = strings.Cut(rest, ",")
			if key, value, _ := strings.Cut(pair, "="); !yield(key, value) {
				return
			}
		}
	}
}
