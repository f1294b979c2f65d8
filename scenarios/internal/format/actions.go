package format

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/expand"
)

// kinds lists the keys that say what the step does.
func (s *Step) kinds() []string {
	_, chosen := choices(s)
	return chosen
}

// resolveSteps checks the steps in order, and drops those that a template has left empty.
func (l *loader) resolveSteps(steps []*Step) []*Step {
	return slices.DeleteFunc(steps, func(step *Step) (drop bool) {
		all, chosen := choices(step)
		switch {
		case len(l.problems) >= maxProblems:
		case len(chosen) > 1:
			l.failf(step.At, "the step has both %s and %s: make a step of each", chosen[0], chosen[1])
		case len(chosen) == 0:
			l.fail(step.At, l.doubt(step.At.Errorf("the step does nothing: give it one of %s", strings.Join(all, ", "))))
			return true
		default:
			name := l.resolveStep(step)
			step.Name, step.defaultName = cmp.Or(step.Name, name), step.Name == ""
		}
		return false
	})
}

// toRun drops the steps whose measurements were all left out.
func toRun(steps []*Step) []*Step {
	return slices.DeleteFunc(slices.Clone(steps), func(step *Step) bool { return len(step.Written) > 0 && len(step.Measurements) == 0 })
}

// resolveStep returns a name that says what the step does.
func (l *loader) resolveStep(step *Step) string {
	cluster := l.cluster(step.Source.Of("cluster"), step.Cluster)
	step.Cluster = cluster.Name
	switch {
	case len(step.Phases) > 0:
		return "phases " + l.resolvePhases(step)
	case len(step.Written) > 0:
		step.Measurements = l.resolveCalls(step.Written, step.Cluster, false)
		return describeCalls(step.Measurements)
	case step.Apply != nil:
		return "apply " + l.resolveApply(step.Source.Of("apply", "path"), step.Apply)
	case step.Scale != nil:
		if replicas := step.Scale.Replicas; replicas == nil || *replicas < 0 || *replicas > MaxObjects {
			l.failf(step.At, "scale needs replicas, from 0 to the limit of %d", MaxObjects)
			return ""
		}
		return fmt.Sprintf("scale %s to %d", l.resolveTarget(step.At, &step.Scale.Target), *step.Scale.Replicas)
	case step.Patch != nil:
		return "patch " + l.resolvePatch(step.At, step.Patch)
	case step.Delete != nil:
		return "delete " + l.resolveDelete(step.At, step.Delete)
	case step.Exec != nil:
		return "exec " + l.resolveExec(step.At, step.Exec)
	case step.Fault != nil:
		// Whether the cluster can have it is for the run to say: a kubeconfig may lead to a kept one.
		l.fail(step.At, step.Fault.Validate())
		return step.Fault.String()
	case step.Leases != nil:
		step.Leases.Namespace = l.namespace(step.At, step.Leases.Namespace)
		l.fail(step.At, step.Leases.Validate())
		return step.Leases.String()
	default:
		return "sleep " + step.Sleep.String()
	}
}

// namespace checks a step's namespace, which by default is the run's first.
func (l *loader) namespace(at Position, name string) string {
	name = cmp.Or(name, l.scenario.Namespace.Prefix+"-1")
	l.checkName(at, "namespace", name, validation.IsDNS1123Label)
	return name
}

func (l *loader) resolveTarget(at Position, t *Target) string {
	t.Namespace = l.namespace(at, t.Namespace)
	if t.Kind == "" {
		l.failf(at, "the step needs a kind")
	}
	if strings.Contains(t.Kind+t.Name, expand.NoValue) {
		l.failf(at, "the step's kind or name is a variable with no value")
	}
	if (t.Name == "") == (t.LabelSelector == "") {
		l.failf(at, "the step needs either name or labelSelector")
	} else if selector, err := labels.Parse(t.LabelSelector); err != nil {
		l.failf(at, "labelSelector %q: %w", t.LabelSelector, err)
	} else if t.Name == "" && selector.Empty() {
		l.failf(at, "labelSelector is blank, and would match everything")
	}
	t.APIVersion = cmp.Or(t.APIVersion, usualAPIVersion(t.Kind))
	return t.Kind + " " + t.Name + t.LabelSelector
}

// usualAPIVersion returns the stable version of a built-in kind, with the core group first, or nothing.
func usualAPIVersion(kind string) string {
	var found []string
	for _, version := range scheme.Scheme.PrioritizedVersionsAllGroups() {
		if version.Version == "v1" && scheme.Scheme.Recognizes(version.WithKind(kind)) {
			found = append(found, version.String())
		}
	}
	if slices.Contains(found, "v1") {
		return "v1"
	} else if len(found) == 1 {
		return found[0]
	}
	return ""
}

func (l *loader) resolveApply(at Position, apply *Apply) string {
	apply.Namespace = l.namespace(at, apply.Namespace)
	var err error
	switch {
	case (apply.Path == "") == (apply.Manifest == nil):
		l.failf(at, "apply needs either path or manifest")
		return ""
	case apply.Path != "":
		apply.Objects, err = l.readManifests(apply.Path, apply.Values)
		err = referredFrom(at, "manifest", err)
	default:
		apply.Objects, err = l.manifestsIn([]*userfile.Node{apply.Manifest})
	}
	if !l.fail(at, err) && len(apply.Objects) == 0 {
		l.failf(at, "there are no objects in %s", cmp.Or(apply.Path, "manifest"))
	}
	if apply.Path != "" || len(apply.Objects) == 0 {
		return apply.Path
	}
	name := apply.Objects[0].Kind + " " + apply.Objects[0].Name
	if more := len(apply.Objects) - 1; more > 0 {
		name += fmt.Sprintf(" and %d more", more)
	}
	return name
}

func (l *loader) resolvePatch(at Position, patch *Patch) string {
	name := l.resolveTarget(at, &patch.Target)
	body := patch.Written
	if body == nil || body.Kind == userfile.Scalar {
		l.failf(at, "patch needs patch: a map of fields, or a list of JSON patch operations")
		return name
	}
	typed, err := scheme.Scheme.New(schema.FromAPIVersionAndKind(patch.APIVersion, patch.Kind))
	builtIn := err == nil
	switch {
	case patch.Type != "":
	case body.Kind == userfile.List:
		patch.Type = JSONPatch
	case builtIn:
		patch.Type = StrategicPatch
	default:
		patch.Type = MergePatch
	}
	body.TakeOldBooleans()
	types := []string{StrategicPatch, MergePatch, JSONPatch}
	switch {
	case !slices.Contains(types, patch.Type):
		l.failf(at, "unknown patch type %q%s", patch.Type, userfile.Hint(patch.Type, types))
	case (patch.Type == JSONPatch) != (body.Kind == userfile.List):
		l.failf(body.At, "a patch of type %s cannot be %s", patch.Type, body.Kind)
	case patch.Type == JSONPatch:
		var operations []struct {
			Op, Path, From string
			Value          any
		}
		l.fail(at, (&userfile.Decoder{ExactCase: true}).Decode(body, &operations))
	case builtIn && patch.Subresource != "scale" && !hasDirective(body):
		l.fail(at, (&userfile.Decoder{ExactCase: true}).Decode(body, typed))
	}
	patch.Body = body.JSON()
	return name
}

// hasDirective reports whether a strategic patch has keys such as $patch, which are no fields.
func hasDirective(patch *userfile.Node) (found bool) {
	patch.Walk(func(n *userfile.Node) { found = found || strings.HasPrefix(n.Key, "$") })
	return found
}

func (l *loader) resolveDelete(at Position, d *Delete) string {
	d.Timeout = cmp.Or(d.Timeout, 5*time.Minute)
	if d.Count < 0 || d.Count > 0 && d.LabelSelector == "" {
		l.failf(at, "count must be above zero, and goes with labelSelector")
	}
	if d.Path == "" {
		return l.resolveTarget(at, &d.Target)
	}
	if d.Kind+d.Name+d.LabelSelector != "" {
		l.failf(at, "delete takes either path, or kind with name or labelSelector")
	}
	d.Namespace = l.namespace(at, d.Namespace)
	var err error
	if d.Objects, err = l.readManifests(d.Path, nil); !l.fail(at, referredFrom(at, "manifest", err)) && len(d.Objects) == 0 {
		l.failf(at, "there are no objects in %s", d.Path)
	}
	return d.Path
}

// resolveExec names the program alone, as arguments may be credentials.
func (l *loader) resolveExec(at Position, exec *Exec) string {
	if !exec.Background {
		exec.Timeout = cmp.Or(exec.Timeout, 10*time.Minute)
	}
	words := exec.Command
	if len(words) == 3 && words[0] == "sh" && words[1] == "-c" {
		words = strings.Fields(words[2])
	}
	if len(words) == 0 || words[0] == "" {
		l.failf(at, "exec needs a command")
		return ""
	}
	program, _, _ := strings.Cut(words[0], "=")
	return program
}
