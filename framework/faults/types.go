package faults

import (
	"context"
	"fmt"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

// Type names a kind of fault.
type Type string

// The kinds of fault.
const (
	StopNodes         Type = "stopNodes"
	CordonNodes       Type = "cordonNodes"
	DrainNodes        Type = "drainNodes"
	TaintNodes        Type = "taintNodes"
	AddNodes          Type = "addNodes"
	RemoveNodes       Type = "removeNodes"
	DeletePods        Type = "deletePods"
	DeleteLeaseHolder Type = "deleteLeaseHolder"
	StopComponent     Type = "stopComponent"
	KillProcess       Type = "killProcess"
	PauseProcess      Type = "pauseProcess"
	APITraffic        Type = "apiTraffic"
)

// behavior is how one Type of fault works.
type behavior struct {
	of Type
	// keys are those of a Spec that the type takes, beside type, duration and background.
	keys []string
	// needsMachines marks what the API alone cannot do, or cannot safely undo.
	needsMachines bool
	// removesPods marks a fault that may make the pods on its target nodes leave.
	removesPods bool
	// undoUsesAPI marks an undo that is repeated while the API server gives no answer.
	undoUsesAPI bool

	plan func(*action, context.Context) ([]Target, error)
	// undo is nil if there is nothing to reverse.
	apply, undo func(*action, context.Context) error
}

// behaviors is the table of fault types.
func behaviors() []behavior {
	choice := func(more ...string) []string { return append(more, "count", "fraction", "selector", "name") }
	replicas := func(more ...string) []string { return append(more, "process", "replica", "lease") }
	return []behavior{{
		of: StopNodes, keys: choice("force"), needsMachines: true, removesPods: true, undoUsesAPI: true,
		plan: (*action).planStop, apply: (*action).stopNodes, undo: (*action).startNodes,
	}, {
		of: CordonNodes, keys: choice(), undoUsesAPI: true,
		plan: (*action).planEdit, apply: (*action).editNodes, undo: (*action).restoreNodes,
	}, {
		of: DrainNodes, keys: choice("timeout", "force"), removesPods: true, undoUsesAPI: true,
		plan: (*action).planEdit, apply: (*action).drainNodes, undo: (*action).restoreNodes,
	}, {
		of: TaintNodes, keys: choice("taint", "force"), removesPods: true, undoUsesAPI: true,
		plan: (*action).planEdit, apply: (*action).editNodes, undo: (*action).restoreNodes,
	}, {
		of: AddNodes, keys: []string{"count", "labels", "force"}, needsMachines: true, undoUsesAPI: true,
		plan: (*action).planAddition, apply: (*action).addNodes, undo: (*action).removeAdded,
	}, {
		of: RemoveNodes, keys: choice("force"), needsMachines: true, removesPods: true, undoUsesAPI: true,
		plan: (*action).planRemoval, apply: (*action).removeNodes, undo: (*action).registerAgain,
	}, {
		of: DeletePods, keys: choice("namespace", "force"),
		plan: (*action).planPods, apply: (*action).deletePods,
	}, {
		of: DeleteLeaseHolder, keys: choice("namespace", "podNamespace", "force"),
		plan: (*action).planHolders, apply: (*action).deletePods,
	}, {
		of: StopComponent, keys: []string{"component"}, needsMachines: true,
		plan: (*action).planComponent, apply: (*action).stopComponent, undo: (*action).startComponent,
	}, {
		of: KillProcess, keys: replicas("afterWrites", "after"),
		plan: (*action).planReplicas, apply: (*action).killProcess, undo: (*action).restoreProcess,
	}, {
		of: PauseProcess, keys: replicas(),
		plan: (*action).planReplicas, apply: (*action).pauseProcess, undo: (*action).restoreProcess,
	}, {
		of: APITraffic, keys: replicas("match", "delay", "failRate", "code", "loseReply", "cutWatches", "watchDelay"),
		plan: (*action).planReplicas, apply: (*action).disturbTraffic, undo: (*action).restoreProcess,
	}}
}

// Types lists every kind of fault.
func Types() []Type {
	var all []Type
	for _, b := range behaviors() {
		all = append(all, b.of)
	}
	return all
}

func behaviorOf(t Type) (behavior, error) {
	var names []string
	for _, b := range behaviors() {
		if b.of == t {
			return b, nil
		}
		names = append(names, string(b.of))
	}
	last := len(names) - 1
	return behavior{}, fmt.Errorf("fault type is %q, but must be %s or %s", t, strings.Join(names[:last], ", "), names[last])
}

// Supported returns an error if clusters of the named provider cannot have the fault.
func Supported(spec Spec, provider string) error {
	b, err := behaviorOf(spec.Type)
	if err != nil {
		return err
	}
	if b.needsMachines && provider == clusters.Existing {
		return fmt.Errorf("%s needs a cluster that Plimsoll made, local or kind, not an existing one", spec.Type)
	}
	return nil
}
