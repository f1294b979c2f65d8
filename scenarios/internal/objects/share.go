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

// A Namespace or a definition takes everybody's objects with it. So a run that uses another's says so in a label,
// and the last to leave deletes it. Each of these writes names the resourceVersion that it was decided on.
const (
	guestPrefix = "plimsoll.dev/used-by-"
	// vacatedLabel says that the creator has ended, and wanted the object deleted. Its value is the UID, which no copy has.
	vacatedLabel = "plimsoll.dev/vacated"
)

// GuestSelector selects what the run shares with its creator.
func (c *Client) GuestSelector() Selector { return Selector{Labels: guestPrefix + c.options.RunID} }

// Guests lists the other runs that use an object.
func (c *Client) Guests(object *Meta) []string {
	var runs []string
	for label := range object.Labels {
		if id, ok := strings.CutPrefix(label, guestPrefix); ok && id != c.options.RunID {
			runs = append(runs, id)
		}
	}
	slices.Sort(runs)
	return runs
}

// Share keeps a Namespace or a definition that another run created until this one has ended too.
// It updates live, which may turn out to be being deleted.
func (c *Client) Share(ctx context.Context, r *Resource, live *Meta) error {
	creator := live.Labels[RunLabel]
	_, shared := live.Labels[c.GuestSelector().Labels]
	if !r.IsFoundation() || creator == "" || creator == c.options.RunID || shared || live.DeletionTimestamp != nil || c.options.Register == nil {
		return nil
	}
	if err := c.options.Register.Sharing(r); err != nil {
		return err
	}
	marked, err := c.relabel(ctx, r, live.Name, "", map[string]*string{c.GuestSelector().Labels: ptr.To("")})
	switch {
	case err == nil:
		*live = *marked
	case errors.Is(err, kube.ErrNoAnswer):
		return err
	default:
		c.warnf("%s belongs to run %s, which may delete it while this run uses it: %v", r.Describe("", live.Name), creator, err)
	}
	return nil
}

// Leave ends the run's use of a Namespace or a definition, and deletes it if that falls to this run and is wanted.
func (c *Client) Leave(ctx context.Context, r *Resource, live *Meta, wantGone bool) (deleted bool, err error) {
	for uid := live.UID; live.UID == uid; {
		own := c.Owns(r, live)
		vacated := live.Labels[vacatedLabel] == string(uid)
		switch {
		case live.DeletionTimestamp != nil:
			return own && wantGone, nil
		case wantGone && (own || vacated) && len(c.Guests(live)) == 0:
			_, err = c.delete(ctx, r, "", live.Name, Deletion{UID: uid, resourceVersion: &live.ResourceVersion})
			deleted = err == nil
		case own:
			_, err = c.relabel(ctx, r, live.Name, live.ResourceVersion, map[string]*string{vacatedLabel: ptr.To(string(uid))})
		default:
			_, err = c.relabel(ctx, r, live.Name, live.ResourceVersion, map[string]*string{c.GuestSelector().Labels: nil})
		}
		if !errors.Is(err, ErrGone) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return deleted, err
		}
		seen, refusal := live.ResourceVersion, err
		if live, err = c.Get(ctx, r, "", live.Name); apierrors.IsNotFound(err) {
			return false, nil
		} else if err != nil {
			return false, err
		} else if live.ResourceVersion == seen {
			return false, fmt.Errorf("it is unchanged, but the server answered with a conflict: %w", refusal)
		}
	}
	return false, nil
}

// relabel sets labels, and removes those that are nil.
func (c *Client) relabel(ctx context.Context, r *Resource, name, resourceVersion string, labels map[string]*string) (*Meta, error) {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion,omitempty"`
			Labels          map[string]*string `json:"labels"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Labels = resourceVersion, labels
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return c.Patch(ctx, r, "", name, Patch{Type: types.MergePatchType, Body: body})
}

// enter shares a namespace at the run's first create in it.
func (c *Client) enter(ctx context.Context, namespace string) {
	if _, before := c.entered.LoadOrStore(namespace, true); before {
		return
	}
	if live := c.peek(ctx, namespace); live != nil {
		_ = c.Share(ctx, Namespaces, live) // the create meets the same trouble
	}
}

// enterKind shares a custom kind's definition at the run's first create of that kind.
func (c *Client) enterKind(ctx context.Context, r *Resource) {
	name := r.Plural + "." + r.Group()
	if !strings.Contains(r.Group(), ".") || scheme.Scheme.IsGroupRegistered(r.Group()) || r.IsDefinition() {
		return
	}
	if _, before := c.entered.LoadOrStore(name, true); before {
		return
	}
	if live, _ := c.Within(0).Get(ctx, definitions, "", name); live != nil { // a run needs no right to
		_ = c.Share(ctx, definitions, live) // the create meets the same trouble
	}
}

var definitions = &Resource{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Plural: "customresourcedefinitions"}

// peek reads a namespace, if that can be done at once. A run needs no right to.
func (c *Client) peek(ctx context.Context, namespace string) *Meta {
	if namespace == "" {
		return nil
	}
	live, _ := c.Within(0).Get(ctx, Namespaces, "", namespace)
	return live
}
