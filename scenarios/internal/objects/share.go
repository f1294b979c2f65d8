package objects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/internal/kube"
)

const (
	// usedByPrefix, with a run's id, is the label by which that run says that it uses another run's object.
	usedByPrefix = "plimsoll.dev/used-by-"
	// vacatedLabel says that the creator has ended, and wanted the object deleted. Its value is the UID, which no copy has.
	vacatedLabel = "plimsoll.dev/vacated"
)

var definitions = &Resource{
	APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Plural: "customresourcedefinitions",
}

// Sharing lets runs use each other's Namespaces and CustomResourceDefinitions.
// Deleting one of those deletes everybody's objects in it. So each run that uses one says so in a label,
// and the last run to leave deletes it.
type Sharing struct{ client *Client }

// Sharing returns the client's side of that protocol.
func (c *Client) Sharing() Sharing { return Sharing{c} }

func (s Sharing) label() string { return usedByPrefix + s.client.options.RunID }

// Selector selects the objects that this run has joined.
func (s Sharing) Selector() Selector { return Selector{Labels: s.label()} }

// OtherUsers lists the other runs that have joined an object.
func (s Sharing) OtherUsers(object *Meta) []string {
	var runs []string
	for label := range object.Labels {
		id, isUser := strings.CutPrefix(label, usedByPrefix)
		if isUser && label != s.label() {
			runs = append(runs, id)
		}
	}
	slices.Sort(runs)
	return runs
}

// IsLastUser reports whether it falls to this run to delete an object, as no other run still needs it.
func (s Sharing) IsLastUser(r *Resource, object *Meta) bool {
	creatorHasLeft := object.Labels[vacatedLabel] == string(object.UID)
	return (creatorHasLeft || s.client.Owns(r, object)) && len(s.OtherUsers(object)) == 0
}

// Join keeps a Namespace or a definition that another run created until this run has ended too. It ignores any other object.
// It updates live, which may then show that the object is being deleted.
func (s Sharing) Join(ctx context.Context, r *Resource, live *Meta) error {
	register := s.client.options.Register
	shareable := r.IsFoundation() && s.client.LabelledByAnotherRun(live) && live.DeletionTimestamp == nil
	_, joined := live.Labels[s.label()]
	if !shareable || joined || register == nil {
		return nil
	}
	if err := register.RecordSharing(r); err != nil {
		return err
	}
	labelled, err := s.setLabel(ctx, r, live.Name, "", s.label(), ptr.To(""))
	switch {
	case err == nil:
		*live = *labelled
	case errors.Is(err, kube.ErrNoAnswer):
		return err
	default:
		s.client.warnf("%s belongs to run %s, which may delete it while this run uses it: %v",
			r.Describe("", live.Name), live.Labels[RunLabel], err)
	}
	return nil
}

// Leave ends the run's use of a Namespace or a definition. If wantGone is set and this run is the last user, it deletes the object.
func (s Sharing) Leave(ctx context.Context, r *Resource, live *Meta, wantGone bool) (deleted bool, err error) {
	for {
		deleted, err := s.leaveVersion(ctx, r, live, wantGone)
		outdated := errors.Is(err, ErrGone) || apierrors.IsConflict(err) || apierrors.IsNotFound(err)
		if !outdated {
			return deleted, err
		}
		latest, readErr := s.client.Get(ctx, r, "", live.Name)
		switch {
		case apierrors.IsNotFound(readErr):
			return false, nil
		case readErr != nil:
			return false, readErr
		case latest.UID != live.UID:
			return false, nil
		case latest.ResourceVersion == live.ResourceVersion:
			return false, fmt.Errorf("it is unchanged, but the server answered with a conflict: %w", err)
		}
		live = latest
	}
}

// leaveVersion makes one write, which the server refuses if the object has changed since it was read.
func (s Sharing) leaveVersion(ctx context.Context, r *Resource, live *Meta, wantGone bool) (deleted bool, err error) {
	isCreator := s.client.Owns(r, live)
	switch {
	case live.DeletionTimestamp != nil:
		return isCreator && wantGone, nil
	case wantGone && s.IsLastUser(r, live):
		_, err = s.client.delete(ctx, r, "", live.Name, Deletion{UID: live.UID, resourceVersion: &live.ResourceVersion})
		return err == nil, err
	case isCreator:
		_, err = s.setLabel(ctx, r, live.Name, live.ResourceVersion, vacatedLabel, ptr.To(string(live.UID)))
	default:
		_, err = s.setLabel(ctx, r, live.Name, live.ResourceVersion, s.label(), nil)
	}
	return false, err
}

// setLabel sets a label, or with a nil value removes it. A resourceVersion that is not empty is a precondition.
func (s Sharing) setLabel(ctx context.Context, r *Resource, name, resourceVersion, key string, value *string) (*Meta, error) {
	metadata := map[string]any{"labels": map[string]*string{key: value}}
	if resourceVersion != "" {
		metadata["resourceVersion"] = resourceVersion
	}
	body, err := json.Marshal(map[string]any{"metadata": metadata})
	if err != nil {
		return nil, err
	}
	return s.client.Patch(ctx, r, "", name, Patch{Type: types.MergePatchType, Body: body})
}

// joinFor joins the Namespace and the definition that an object needs, before the run creates the object.
func (s Sharing) joinFor(ctx context.Context, r *Resource, namespace string) {
	s.joinOnce(ctx, Namespaces, namespace)
	group := r.Group()
	if strings.Contains(group, ".") && !scheme.Scheme.IsGroupRegistered(group) && !r.IsDefinition() {
		s.joinOnce(ctx, definitions, r.Plural+"."+group)
	}
}

func (s Sharing) joinOnce(ctx context.Context, r *Resource, name string) {
	_, triedBefore := s.client.entered.LoadOrStore(name, true)
	if triedBefore {
		return
	}
	if live := s.client.peek(ctx, r, name); live != nil {
		_ = s.Join(ctx, r, live) // the create that follows meets the same trouble, and reports it
	}
}

// peek reads a cluster-scoped object, or returns nil if one attempt does not give it. A run needs no right to make this read.
func (c *Client) peek(ctx context.Context, r *Resource, name string) *Meta {
	if name == "" {
		return nil
	}
	live, _ := c.Within(0).Get(ctx, r, "", name)
	return live
}
