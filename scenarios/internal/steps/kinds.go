// Package steps holds the kinds of step. Each has a file with its syntax, its check and its action.
//
// To add a kind, write a struct with its keys that implements [Kind], return an [Action] from its Check,
// and give the struct a line in [Kinds]. scale.go is a short example.
package steps

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// Kinds is the table of step kinds, by the key that a file gives each. Every field is a [Kind].
type Kinds struct {
	Phases   Phases         `json:"phases" doc:"Create, update or delete numbered objects at a set pace. Phases run side by side."`
	Apply    *Apply         `json:"apply"  doc:"Create or update plain manifests under their own names."`
	Scale    *Scale         `json:"scale"  doc:"Set a workload's replicas."`
	Patch    *Patch         `json:"patch"  doc:"Change objects."`
	Delete   *Delete        `json:"delete" doc:"Delete objects."`
	Requests *Requests      `json:"requests" doc:"Send gets and lists at a steady rate, and hold watches."`
	Churn    *Churn         `json:"churn" doc:"Delete and create again, or patch, the run's own objects at a steady rate."`
	React    *React         `json:"react" doc:"Patch or delete objects each time that an expression turns true of them, until the run ends."`
	Exec     *Exec          `json:"exec"   doc:"Run a command, with KUBECONFIG set to the step's cluster."`
	Process  *Process       `json:"process" doc:"Run a program under test, such as an operator, on this machine until the run ends."`
	Settle   *Settle        `json:"settle" doc:"Wait until a process, and the cluster's controllers, have stopped changing things."`
	Upgrade  *Upgrade       `json:"upgrade" doc:"Replace a process's replicas with another build, one at a time."`
	Sleep    *time.Duration `json:"sleep"  doc:"Wait this long."`
	Fault    *Fault         `json:"fault"  doc:"Break something, and undo it after a time or when the run ends."`
	Leases   *Leases        `json:"leases" doc:"Hold leases as a fleet of servers would, and abandon some."`
}

// Kind is a step as a file writes it.
type Kind interface {
	// Check reports mistakes to c, and fills in the defaults, which `render` shows and the digest covers.
	// It returns the step's default name and what the step does.
	Check(c *Check) (name string, action Action)
}

// Action is a checked step. It may be run many times, so it keeps no state: see [State].
type Action interface {
	Do(ctx context.Context, r *Run) error
}

// ProviderChecker is an [Action] that only some providers' clusters can do. The run asks it before anything is touched.
type ProviderChecker interface {
	// Supported returns an error if the provider's clusters cannot do the action.
	Supported(provider string) error
}

// offline is an [Action] that needs no cluster, and so is done even after its cluster has died.
type offline interface{ offline() }

// preparer is a [Kind] with a key whose text is itself read as YAML or by a shell.
// prepare is called on the zero value, before the values of variables are filled into the text, so that they stay text.
type preparer interface {
	prepare(n *userfile.Node, draft *source.Draft) error
}

// Position is a place in a user's file.
type Position = userfile.Position

// Prepare lets a step's kind see its node before it is filled and decoded.
func Prepare(step *userfile.Node, draft *source.Draft) error {
	for _, f := range userfile.Fields(reflect.TypeFor[Kinds]()) {
		kind, ok := reflect.Zero(f.Type).Interface().(preparer)
		if !ok {
			continue
		}
		if err := kind.prepare(step.GetFold(f.Key), draft); err != nil {
			return err
		}
	}
	return nil
}

// Chosen returns the kind that is set, or nil.
func (k *Kinds) Chosen() Kind {
	if k.Sleep != nil { // a plain duration, which can have no methods
		return Sleep(*k.Sleep)
	}
	kinds := reflect.ValueOf(*k)
	for i := range kinds.NumField() {
		if value := kinds.Field(i); isSet(value) {
			return value.Interface().(Kind)
		}
	}
	return nil
}

// Choices lists the keys of a struct's pointers and slices, and those of them that are set.
func Choices(pointer any) (all, chosen []string) {
	v := reflect.ValueOf(pointer).Elem()
	for _, f := range userfile.Fields(v.Type()) {
		if f.Type.Kind() != reflect.Pointer && f.Type.Kind() != reflect.Slice {
			continue
		}
		all = append(all, f.Key)
		if isSet(f.In(v)) {
			chosen = append(chosen, f.Key)
		}
	}
	return all, chosen
}

func isSet(v reflect.Value) bool { return !v.IsNil() && (v.Kind() == reflect.Pointer || v.Len() > 0) }

// Check is the scenario as one step's check sees it. Steps are checked in the order in which they run.
type Check struct {
	// Reader takes the problems, and reads the files that the step names.
	*source.Reader
	// State holds what the checks of earlier steps have noted.
	State *State
	At    Position
	// Dir is where commands run. It is empty for the current folder.
	Dir string
	// Source finds the position of one of the step's keys.
	Source     userfile.Source
	Cluster    clusters.Spec
	Namespaces Namespaces
	TuningSets []*TuningSet
	// Claims is the plan's list.
	Claims *claims.List
}

// Claim lists something that the step has to show before the run can pass.
// The step's action keeps the claim, and gives its evidence to [Settings.Evidence].
func (c *Check) Claim(kind reports.ClaimKind, what string) *claims.Claim {
	return c.Claims.Add(kind, c.At, what)
}

// namespace checks a step's namespace, which by default is the run's first.
func (c *Check) namespace(name string) string {
	name = cmp.Or(name, c.Namespaces.Prefix+"-1")
	c.CheckName(c.At, "namespace", name, validation.IsDNS1123Label)
	return name
}

func (c *Check) state() *State { return c.State }
