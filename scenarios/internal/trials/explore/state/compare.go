package state

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Differences lists how a trial's objects differ from those of every clean run. The likeliest cause of the others comes first.
func (n *Norm) Differences(trial *Snapshot) []Difference {
	norms := maps.Clone(n.objects)
	for _, k := range trial.keys() {
		if norms[k] == nil { // the clean runs left it as it was
			norms[k] = learnObjects([]objects{trial.initial[k], trial.initial[k]})
		}
	}
	var found []Difference
	for k, norm := range norms {
		if n.judges(k, trial) {
			found = append(found, norm.differences(trial.about(k), trial.objectsOf(k, n.initial))...)
		}
	}
	return n.sorted(found)
}

// Excess lists the objects that a trial created or deleted more often than any clean run does.
// Less often is no difference, as a process that falls behind may rightly skip a state.
func (n *Norm) Excess(trial *Snapshot) []Difference {
	var found []Difference
	for k, h := range trial.histories {
		if !n.judges(k, trial) {
			continue
		}
		var created, deleted []int
		for _, run := range n.runs {
			created, deleted = append(created, run.histories[k].created), append(deleted, run.histories[k].deleted)
		}
		if clean := spanOf(created); h.created > clean.widened().most {
			found = append(found, trial.about(k).inCount(createdTooOften, h.created, clean))
		}
		if clean := spanOf(deleted); h.deleted > clean.widened().most {
			found = append(found, trial.about(k).inCount(deletedTooOften, h.deleted, clean))
		}
	}
	return n.sorted(found)
}

func (s *Snapshot) about(k key) Difference {
	return Difference{key: k, name: cmp.Or(s.names[k], k.name)}
}

func (n *Norm) sorted(found []Difference) []Difference {
	found = slices.DeleteFunc(found, func(d Difference) bool {
		return n.ignored.Covers(d.key.kind, d.key.name, d.path) || n.ignored.Covers(d.key.kind, d.name, d.path)
	})
	slices.SortFunc(found, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), a.key.compare(b.key), cmp.Compare(a.path, b.path))
	})
	return found
}

func (o *objectNorm) differences(about Difference, got objects) (found []Difference) {
	if allowed := o.count.widened(); got.count < allowed.least || got.count > allowed.most {
		return []Difference{about.inCount(wrongCount, got.count, o.count)}
	}
	if o.fields == nil {
		return nil
	}
	for path, want := range o.fields {
		// A map that is missing stands for all that it holds.
		hasParent := want.parent == "" || got.fields[want.parent] != nil
		if hasParent && !want.accepts(path, got.fields[path]) {
			found = append(found, o.inEntries(about.inField(path, got.fields[path], want.field), got.fields)...)
		}
	}
	for path, f := range got.fields {
		if o.fields[path] == nil && o.knowsAllOf(f.parent) && len(significant(path, f)) > 0 {
			found = append(found, o.inEntries(about.inField(path, f, nil), got.fields)...)
		}
	}
	return found
}

// inEntries names the entries of a map of labels, annotations or data that only one side has. Each entry has a cause of its own.
func (o *objectNorm) inEntries(d Difference, got fields) (found []Difference) {
	if !slices.Contains([]string{"labels", "annotations", "data"}, cmp.Or(d.got, d.want).name) {
		return []Difference{d}
	}
	for path, want := range o.fields {
		if d.got == nil && want.parent == d.path && !want.optional {
			found = append(found, d.inField(path, nil, want.field))
		}
	}
	for path, f := range got {
		if d.want == nil && f.parent == d.path {
			found = append(found, d.inField(path, f, nil))
		}
	}
	if len(found) == 0 {
		return []Difference{d}
	}
	return found
}

// knowsAllOf reports whether the clean runs have shown every field that belongs below a path.
func (o *objectNorm) knowsAllOf(path string) bool {
	parent := o.fields[path]
	return path == "" || parent != nil && !parent.optional && !o.randomKeys[path]
}

// accepts takes nil for a field that is absent.
func (want *fieldNorm) accepts(path string, got *field) bool {
	switch {
	case want.optional:
		return true
	case want.varies:
		return got != nil || strings.HasPrefix(path, "status.") && want.isNumber()
	case got != nil && want.name == "observedGeneration" && !slices.Contains(got.values, behind):
		return true
	}
	return slices.Equal(significant(path, got), significant(path, want.field))
}

func (f *field) isNumber() bool { return Family(f.values[0]) == "#" }

// significant leaves out the zeros of a status. Whether one is written out depends on the value that it replaced.
func significant(path string, f *field) []string {
	if f == nil {
		return nil
	}
	if f.isMap || !strings.HasPrefix(path, "status.") {
		return f.values
	}
	return slices.DeleteFunc(slices.Clone(f.values), func(value string) bool { return value == "" || value == "0" || value == "false" })
}
