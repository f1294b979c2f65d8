package steps

import (
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

const (
	// turnMark stands for the number of the change in a patch, and uidMark for the object's UID.
	turnMark, uidMark = "$(N)", "$(plimsoll.dev/uid)"
	// turnAnnotation makes each patch a change: the server does not store one that changes nothing.
	turnAnnotation = "plimsoll.dev/churn"
)

// Churn is the `churn` step.
type Churn struct {
	Target
	Schedule
	Written *userfile.Node `json:"patch" doc:"Change the objects in place, as the patch step does. $(N) in a text is the number of the change."`
}

// churning is a checked [Churn].
type churning struct {
	Target Target
	Schedule
	// Patch is nil if objects are deleted and created again.
	Patch *objects.Patch
}

// recreatedKinds are the kinds, in lower case, that a churn step deletes and creates again. Phases must keep their manifests.
type recreatedKinds struct{ kinds []string }

func (k *recreatedKinds) has(kind string) bool {
	return len(k.kinds) > 0 && slices.Contains(k.kinds, strings.ToLower(kind))
}

func (*Churn) prepare(n *userfile.Node, draft *source.Draft) error {
	return new(Patch).prepare(n, draft)
}

// Check implements [Kind].
func (ch *Churn) Check(c *Check) (string, Action) {
	ch.checkRate(c, "churn")
	ch.checkDuration(c, "churn")
	target := ch.Target
	if target.Name+target.LabelSelector == "" {
		target.LabelSelector = objects.RunLabel
	}
	target.check(c)
	ch.APIVersion = target.APIVersion
	ch.Kind = target.Kind
	ch.Namespace = target.Namespace
	name := strings.TrimSpace("churn "+ch.Kind+" "+ch.Name+ch.LabelSelector) + " at " + reports.PerSecond.Format(ch.perSecond)
	ch.claim = c.Claim(reports.LoadClaim, name)
	plan := &churning{Target: ch.Target, Schedule: ch.Schedule}
	if ch.Written == nil {
		recreated := stateOf[recreatedKinds](c)
		recreated.kinds = append(recreated.kinds, strings.ToLower(ch.Kind))
	} else {
		plan.Patch = ch.checkPatch(c, target)
	}
	return name, plan
}

// checkPatch checks the patch as the patch step would. It returns nil if the patch has a mistake.
func (ch *Churn) checkPatch(c *Check, target Target) *objects.Patch {
	step := &Patch{Target: target, Written: guarded(ch.Written.Copy())}
	_, action := step.Check(c)
	checked, ok := action.(*Patching)
	if !ok {
		return nil
	}
	if checked.setsStatus {
		c.Failf(ch.Written.At, "churn cannot patch an object's status")
	}
	if repeatsItself(checked.Patch) {
		c.Failf(ch.Written.At, "the patch is the same each time, so the server would store only the first: put %s in one of its values", turnMark)
	}
	return &checked.Patch
}

// repeatsItself reports whether a patch has neither the number of the change, nor an operation that appends to a list.
func repeatsItself(patch objects.Patch) bool {
	body := string(patch.Body)
	return !strings.Contains(body, turnMark) && !strings.Contains(body, `/-"`)
}

// guarded makes a patch fail on any object but the one that was chosen: it sets that object's UID, which the server never changes.
func guarded(patch *userfile.Node) *userfile.Node {
	within := func(n *userfile.Node, key string) *userfile.Node {
		if n.Get(key).IsNull() {
			n.Put(key, &userfile.Node{At: n.At, Kind: userfile.Map})
		}
		if n.Get(key).Kind != userfile.Map {
			return &userfile.Node{} // the mistake stays in the patch, to be reported
		}
		return n.Get(key)
	}
	switch patch.Kind {
	case userfile.List:
		// A failed test operation could not be told from a mistake in the patch. The refusal of a new UID names the field.
		setUID := userfile.Encode(map[string]string{"op": "add", "path": "/metadata/uid", "value": uidMark})
		patch.Children = append(patch.Children, setUID)
	case userfile.Map:
		metadata := within(patch, "metadata")
		metadata.Put("uid", userfile.NewScalar(uidMark))
		within(metadata, "annotations").Put(turnAnnotation, userfile.NewScalar(turnMark))
	}
	return patch
}
