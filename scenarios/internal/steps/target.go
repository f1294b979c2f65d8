package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll/plimsoll/scenarios/internal/expand"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// kindTimeout covers a kind that a command or a phase has only just defined.
const kindTimeout = 5 * time.Second

// Target picks objects of one kind, by Name or by LabelSelector.
type Target struct {
	// APIVersion is empty if the file gave none and the kind is not built in. Discovery then decides.
	APIVersion    string `json:"apiVersion"    doc:"Needed only where several groups have the kind."`
	Kind          string `json:"kind"          doc:"Such as Deployment."`
	Namespace     string `json:"namespace"     doc:"Default: the run's first. Ignored for a cluster-scoped kind."`
	Name          string `json:"name"          doc:"One object."`
	LabelSelector string `json:"labelSelector" doc:"Every object with these labels, in place of name."`
}

// check fills in the defaults, and returns the words for the target in a step's name.
func (t *Target) check(c *Check) string {
	t.Namespace = c.namespace(t.Namespace)
	if t.Kind == "" {
		c.Failf(c.At, "the step needs a kind")
	}
	if strings.Contains(t.Kind+t.Name, expand.NoValue) {
		c.Failf(c.At, "the step's kind or name is a variable with no value")
	}
	c.Fail(c.At, t.validateChoice())
	name := t.Kind + " " + t.Name + t.LabelSelector
	t.Kind = source.BuiltInKind(t.Kind)
	t.APIVersion = cmp.Or(t.APIVersion, source.UsualAPIVersion(t.Kind))
	return name
}

func (t *Target) validateChoice() error {
	if (t.Name == "") == (t.LabelSelector == "") {
		return errors.New("the step needs either name or labelSelector")
	}
	selector, err := labels.Parse(t.LabelSelector)
	if err != nil {
		return fmt.Errorf("labelSelector %q: %w", t.LabelSelector, err)
	}
	if t.Name == "" && selector.Empty() {
		return errors.New("labelSelector is blank, and would match everything")
	}
	return nil
}

// selection is the objects that a step acts on.
type selection struct {
	kind      *objects.Resource
	namespace string
	selector  objects.Selector
	found     []*objects.Meta
}

// errNoMatch starts a sentence, which its wrapper ends with what is missing.
var errNoMatch = errors.New("there is no")

// choose returns errNoMatch if the target picks nothing: a step that acts on nothing has tested nothing.
func choose(ctx context.Context, client *objects.Client, target Target) (selection, error) {
	kind, err := client.Kinds().Await(ctx, target.APIVersion, target.Kind, kindTimeout)
	if err != nil {
		return selection{}, err
	}
	chosen := selection{kind: kind, namespace: cmp.Or(target.Namespace, metav1.NamespaceDefault)}
	chosen.selector = objects.Selector{Name: target.Name, Labels: target.LabelSelector}
	if target.Name != "" {
		live, err := client.Get(ctx, kind, chosen.namespace, target.Name)
		if apierrors.IsNotFound(err) {
			return chosen, fmt.Errorf("%w %s", errNoMatch, kind.Describe(chosen.namespace, target.Name))
		}
		chosen.found = []*objects.Meta{live}
		return chosen, err
	}
	chosen.found, err = client.List(ctx, kind, chosen.namespace, chosen.selector)
	if err != nil || len(chosen.found) > 0 {
		return chosen, err
	}
	missing := kind.Describe(chosen.namespace, "*")
	if target.LabelSelector != "" {
		missing += fmt.Sprintf(" that matches %q", target.LabelSelector)
	}
	return chosen, fmt.Errorf("%w %s", errNoMatch, missing)
}

// change patches the chosen objects. It passes over objects that have been deleted since they were chosen, unless all have been.
func (s selection) change(ctx context.Context, client *objects.Client, patch objects.Patch) error {
	var gone atomic.Int64
	return forAll(ctx, s.found, func(ctx context.Context, object *objects.Meta) error {
		_, err := client.Patch(ctx, s.kind, object.Namespace, object.Name, patch)
		if !apierrors.IsNotFound(err) {
			return err
		}
		allGone := gone.Add(1) == int64(len(s.found))
		if !allGone {
			return nil
		}
		return err
	})
}

func isTerminating(object *objects.Meta) bool { return object.DeletionTimestamp != nil }

// terminating names the first of the chosen objects if all are being deleted.
func (s selection) terminating() string {
	if slices.ContainsFunc(s.found, func(m *objects.Meta) bool { return !isTerminating(m) }) {
		return ""
	}
	return s.kind.Describe(s.found[0].Namespace, s.found[0].Name)
}
