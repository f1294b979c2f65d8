package format

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// Expanded returns the scenario as a file would hold it, with templates run, modules inlined and defaults filled in.
func (s *Scenario) Expanded() *userfile.Node {
	f := *s.file
	if f.Clusters != nil {
		f.Clusters = nil
		for _, spec := range s.Clusters {
			f.Clusters = append(f.Clusters, &Cluster{Spec: spec})
		}
	}
	for _, steps := range []*[]*Step{&f.Setup, &f.Steps, &f.Teardown} {
		*steps = slices.Clone(*steps)
		for i, step := range *steps {
			(*steps)[i] = s.asWritten(*step)
		}
	}
	return userfile.Encode(f)
}

// asWritten leaves out the defaults that would only be noise.
func (s *Scenario) asWritten(step Step) *Step {
	if step.defaultName {
		step.Name = ""
	}
	if step.Cluster == s.Clusters[0].Name {
		step.Cluster = ""
	}
	step.Phases = slices.Clone(step.Phases)
	for i, phase := range step.Phases {
		if r := phase.NamespaceRange; r != nil && r.Basename == s.Namespace.Prefix {
			plain := *phase
			plain.NamespaceRange = &NamespaceRange{Min: r.Min, Max: r.Max}
			step.Phases[i] = &plain
		}
	}
	return &step
}

// noteObjects adds manifests to the digest, and remembers the data of Secrets so that no report shows it.
func (l *loader) noteObjects(objects []*Object) {
	for _, o := range objects {
		sum := sha256.Sum256(l.canonical(o.node))
		l.samples = append(l.samples, sum[:]...)
		if o.Kind == "Secret" {
			for _, key := range []string{"data", "stringData"} {
				o.node.Get(key).Walk(func(n *userfile.Node) { l.secrets = append(l.secrets, n.Text) })
			}
		}
	}
}

// canonical spells a value the same whatever the order of its keys, its quoting and the run's random prefix.
func (l *loader) canonical(n *userfile.Node) []byte {
	text := bytes.ReplaceAll(userfile.Encode(n.Value()).JSON(), []byte(`"`), nil)
	if l.randomPrefix {
		text = bytes.ReplaceAll(text, []byte(l.scenario.Namespace.Prefix), []byte("test"))
	}
	return text
}

// digest covers the steps, measurements and objects, but not the clusters, which a report describes by itself.
func (l *loader) digest() string {
	expanded := l.scenario.Expanded()
	expanded.Remove("clusters")
	expanded.Remove("description")
	sum := sha256.Sum256(append(l.canonical(expanded), l.samples...))
	return hex.EncodeToString(sum[:8])
}
