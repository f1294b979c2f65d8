package state

import (
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/scenarios/internal/ignore"
)

// Norm is what the clean runs agree on, at one moment of the scenario.
type Norm struct {
	runs    []*Snapshot
	ignored ignore.Rules
	objects map[key]*objectNorm
	// initial has the objects that any of the runs changed, as they were before.
	initial map[key]objects
}

// span is the least and the most that the clean runs had of something.
type span struct{ least, most int }

func spanOf(counts []int) span { return span{slices.Min(counts), slices.Max(counts)} }

// widened allows for a few runs not showing all that chance can do.
func (s span) widened() span {
	spread := s.most - s.least
	return span{s.least - spread, s.most + spread}
}

type objectNorm struct {
	count span
	// fields is nil if the count varies, as then no two runs need have the same objects.
	fields map[string]*fieldNorm
	// randomKeys has the paths of the maps and lists in which each run has entries of its own.
	randomKeys map[string]bool
}

type fieldNorm struct {
	*field
	// runs counts the runs that have the field.
	runs             int
	optional, varies bool
}

// Learn takes a snapshot of each clean run.
func Learn(runs []*Snapshot, ignored ignore.Rules) *Norm {
	n := &Norm{runs: runs, ignored: ignored, objects: map[key]*objectNorm{}, initial: map[key]objects{}}
	for _, run := range runs {
		maps.Copy(n.initial, run.initial)
	}
	for _, run := range runs {
		for _, k := range run.keys() {
			if n.objects[k] != nil {
				continue
			}
			var samples []objects
			for _, each := range runs {
				samples = append(samples, each.objectsOf(k, n.initial))
			}
			n.objects[k] = learnObjects(samples)
		}
	}
	n.shareAmongCopies()
	return n
}

func (s *Snapshot) keys() []key {
	return slices.AppendSeq(slices.Collect(maps.Keys(s.current)), maps.Keys(s.initial))
}

func learnObjects(samples []objects) *objectNorm {
	var counts []int
	for _, sample := range samples {
		counts = append(counts, sample.count)
	}
	norm := &objectNorm{count: spanOf(counts)}
	if norm.count.least != norm.count.most {
		return norm
	}
	norm.fields, norm.randomKeys = map[string]*fieldNorm{}, map[string]bool{}
	for _, sample := range samples {
		for path, f := range sample.fields {
			if norm.fields[path] == nil {
				norm.fields[path] = &fieldNorm{field: f}
			}
			known := norm.fields[path]
			known.runs++
			known.varies = known.varies || !slices.Equal(known.values, f.values)
		}
	}
	for _, f := range norm.fields {
		f.optional = f.runs < len(samples)
	}
	runsWithOwnKeys := map[string]int{}
	for _, sample := range samples {
		for parent := range norm.parentsOfOwnKeys(sample) {
			runsWithOwnKeys[parent]++
			norm.randomKeys[parent] = runsWithOwnKeys[parent] > 1
		}
	}
	return norm
}

// parentsOfOwnKeys returns the paths below which only this sample has some field.
func (o *objectNorm) parentsOfOwnKeys(sample objects) map[string]bool {
	parents := map[string]bool{}
	for path, f := range sample.fields {
		if o.fields[path].runs == 1 {
			parents[f.parent] = true
		}
	}
	return parents
}

// shareAmongCopies takes a field that varies in one numbered copy to vary in all. Among many copies, some agree by chance.
func (n *Norm) shareAmongCopies() {
	type familyField struct{ group, kind, name, path string }
	varies, optional := map[familyField]bool{}, map[familyField]*field{}
	for k, object := range n.objects {
		for path, f := range object.fields {
			id := familyField{k.group, k.kind, Family(k.name), path}
			varies[id] = varies[id] || f.varies
			if f.optional {
				optional[id] = f.field
			}
		}
	}
	for k, object := range n.objects {
		family := Family(k.name)
		for id, f := range optional {
			if object.fields != nil && id == (familyField{k.group, k.kind, family, id.path}) {
				object.fields[id.path] = &fieldNorm{field: f, optional: true}
			}
		}
		for path, f := range object.fields {
			f.varies = varies[familyField{k.group, k.kind, family, path}]
		}
	}
}

// judges reports whether objects are worth comparing, given one more snapshot.
func (n *Norm) judges(k key, trial *Snapshot) bool {
	k = k.withoutOwner()
	derived, written := trial.derived[k], trial.written[k]
	for _, run := range n.runs {
		derived, written = derived || run.derived[k], written || run.written[k]
	}
	return written || !derived
}

// Varying lists what differs among the clean runs, and so is not compared. Each line has the form of an ignore rule.
func (n *Norm) Varying() []string {
	lines := map[string]bool{}
	for k, object := range n.objects {
		if !n.judges(k, n.runs[0]) {
			continue
		}
		name := strings.ReplaceAll(Family(k.name), "#", wildcard)
		if object.fields == nil {
			lines[ignore.Line(k.kind, name, "")] = true
		}
		for path, f := range object.fields {
			inOptional := object.fields[f.parent] != nil && object.fields[f.parent].optional
			if (f.varies || f.optional) && !inOptional {
				lines[ignore.Line(k.kind, name, path)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(lines))
}
