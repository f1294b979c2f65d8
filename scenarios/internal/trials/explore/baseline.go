package explore

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/scenarios/internal/ignore"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/points"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/state"
)

// moment is a part of a run: the index of a step among those of setup and steps, or one of the constants.
type moment int

const (
	// gathering is from the last step until the final gathers have ended. end comes after that, and before teardown.
	gathering moment = -1 - iota
	end
)

// cleanRun is what a trial with no fault has shown.
type cleanRun struct {
	// states has the state at the end of each moment at which trials are compared. A run that lingers there has two.
	states map[moment][]state.Observation
	took   map[moment]time.Duration
	// rests are the moments at which the process had settled.
	rests  []moment
	writes []write
	nodes  map[string]bool
}

// baseline is what trials are compared with. It never changes: a further clean run makes a new one.
type baseline struct {
	// names is learned once, as the points depend on it.
	names     state.Names
	nodes     map[string]bool
	ignored   ignore.Rules
	rests     []moment
	snapshots map[moment][]*state.Snapshot
	norms     map[moment]*state.Norm
	// took is the longest that a clean run took.
	took map[moment]time.Duration
}

func newBaseline(runs []*cleanRun, ignored ignore.Rules) *baseline {
	var names [][]string
	for _, run := range runs {
		var inRun []string
		for _, change := range run.states[end][0].Changes {
			inRun = append(inRun, change.Namespace, change.Name, change.Meta.GenerateName)
			for _, owner := range change.Meta.OwnerReferences {
				inRun = append(inRun, owner.Name)
			}
		}
		names = append(names, inRun)
	}
	empty := &baseline{
		names: state.LearnNames(names), nodes: runs[0].nodes, ignored: ignored, rests: runs[0].rests,
		snapshots: map[moment][]*state.Snapshot{}, took: map[moment]time.Duration{},
	}
	return empty.with(runs...)
}

func (b *baseline) with(runs ...*cleanRun) *baseline {
	next := *b
	next.snapshots, next.took, next.norms = maps.Clone(b.snapshots), maps.Clone(b.took), map[moment]*state.Norm{}
	for _, run := range runs {
		for at, states := range run.states {
			for _, observed := range states {
				next.snapshots[at] = append(slices.Clip(next.snapshots[at]), b.snapshot(observed))
			}
		}
		for at, took := range run.took {
			next.took[at] = max(next.took[at], took)
		}
	}
	for at, snapshots := range next.snapshots {
		next.norms[at] = state.Learn(snapshots, b.ignored)
	}
	return &next
}

func (b *baseline) snapshot(observed state.Observation) *state.Snapshot {
	observed.Nodes = b.nodes
	return b.names.Snapshot(observed)
}

// varying lists what is not compared at some checkpoint.
func (b *baseline) varying() (lines []string) {
	for _, at := range b.rests {
		lines = append(lines, b.norms[at].Varying()...)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// keyOf gives the same key before a request is sent and after it is answered.
func (b *baseline) keyOf(r processes.Request) points.Key {
	name := b.names.Pattern(r.Name, "")
	if r.Verb == "create" && r.Resource == r.Base() {
		name = b.names.Pattern(r.Name, r.GenerateName)
	}
	return points.Key{Verb: r.Verb, Group: r.Group, Resource: r.Resource, Namespace: b.names.Pattern(r.Namespace, ""), Name: name}
}

func (b *baseline) pointsOf(runs []*cleanRun) []*points.Point {
	all := make([][]points.Write, len(runs))
	for i, run := range runs {
		for _, w := range run.writes {
			all[i] = append(all[i], points.Write{
				Key: b.keyOf(w.Request), Stage: w.stage, Conditional: w.Conditional, Watched: w.Watched,
				Change: w.change, Effect: b.names.Effect(w.object, w.before, w.after), Content: state.ContentOf(w.Body()),
			})
		}
	}
	return points.Learn(all)
}

// kindsWritten lists what the recording of a finding should hold, whatever the measurements watch.
func kindsWritten(run *cleanRun, cluster string) []plan.Recorded {
	var kinds []plan.Recorded
	for _, w := range run.writes {
		version := schema.GroupVersion{Group: w.Group, Version: w.Version}
		kind := plan.Recorded{APIVersion: version.String(), Kind: w.object.Kind, Cluster: cluster}
		if kind.Kind != "" && !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}
