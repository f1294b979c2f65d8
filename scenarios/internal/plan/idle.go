package plan

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// warnOfIdle names what the file or the flags say, and the plan makes no use of.
// A ClusterLoader2 config declares all that any of its switches needs, so less is said of one.
func (l *loader) warnOfIdle() {
	f := l.file
	l.WarnOfUnusedSettings()
	for _, name := range l.options.SkipSteps {
		if !slices.Contains(l.leftOut, name) {
			l.Warn(fmt.Errorf("--skip-steps %s matches no step", name))
		}
	}
	for _, set := range f.TuningSets {
		if l.Strict && !set.Used() && len(l.leftOut) == 0 {
			l.Warnf(set.At, "no phase uses the tuning set %s", set.Name)
		}
	}
	if l.Strict && f.ChaosMonkey.NodeFailure == nil && len(f.ChaosMonkey.ExcludedNodes) > 0 {
		l.Warnf(l.keyAt("chaosMonkey"), "excludedNodes has no effect without nodeFailure")
	}
}

// warnOfIdleSettings names the settings of a cluster that its provider does not take.
// The doc tag of a setting that only one provider takes begins with that provider's name.
func (l *loader) warnOfIdleSettings(at Position, written clusters.Spec, provider string) {
	for _, f := range userfile.Fields(reflect.TypeFor[clusters.Spec]()) {
		only, _, _ := strings.Cut(f.Doc, ":")
		switch {
		case f.In(reflect.ValueOf(&written)).IsZero() || f.Key == "name" || f.Key == "provider" || only == provider:
		case f.Key == "nodes" && at.File == "": // the flag also sets .Nodes
		case f.Key == "images" && provider == clusters.Existing: // it may be a kind cluster that was kept
		case provider == clusters.Existing || only == clusters.Local || only == clusters.Kind || only == clusters.Existing:
			l.Warnf(at, "%s has no effect, as the cluster is %s", f.Key, provider)
		}
	}
}

// unstarted is a call that starts its measurement afresh, beside others of its method that were started earlier.
type unstarted struct {
	call   *Call
	params *userfile.Node
	others []*started
}

func (l *loader) noteUnstarted(call *Call, params *userfile.Node) {
	u := unstarted{call: call, params: params}
	for _, other := range l.startedInOrder() {
		if other.call.Method.Name == call.Method.Name {
			u.others = append(u.others, other)
		}
	}
	l.unstarted = append(l.unstarted, u)
}

func (l *loader) startedInOrder() []*started {
	return slices.SortedFunc(maps.Values(l.running), func(a, b *started) int {
		return cmp.Or(cmp.Compare(a.call.At.File, b.call.At.File), cmp.Compare(a.call.At.Line, b.call.At.Line), cmp.Compare(a.call.Identifier, b.call.Identifier))
	})
}

// checkPairs finds starts and gathers that have missed each other. Such a gather sees none of the earlier steps, and passes.
func (l *loader) checkPairs() {
	for _, u := range l.unstarted {
		if i := slices.IndexFunc(u.others, u.meant); i >= 0 {
			start := u.others[i].call
			l.Doubtf(u.call.At, "%s is measured afresh here, and sees none of the earlier steps: to gather the one started at %s, give action: gather, identifier: %s and cluster: %s",
				u.call, start.At, start.Identifier, start.Cluster)
		} else if i := slices.IndexFunc(u.others, u.resembles); i >= 0 && l.Strict {
			hint := userfile.Hint(u.call.Identifier, []string{u.others[i].call.Identifier})
			l.Warnf(u.call.At, "no earlier step starts %s, so it sees none of them%s", u.call, hint)
		}
	}
	for _, start := range l.startedInOrder() {
		if !start.used {
			l.Warnf(start.call.At, "%s is started, but no step gathers it", start.call)
		}
	}
}

// meant reports whether the call makes sense only as a gather of start.
func (u unstarted) meant(start *started) bool {
	if start.call.Action == Gather { // a series of first gathers may have any names
		return false
	} else if u.call.Action == Once {
		return !start.used && start.call.key() == u.call.key() && len(u.call.Expect) > 0
	}
	return u.resembles(start) || !start.used && (u.alike(start) || len(changedParams(start, u.params)) == 0)
}

func (u unstarted) alike(start *started) bool {
	return userfile.Near(u.call.Identifier, start.call.Identifier) || u.call.Identifier == u.call.Method.Name
}

// resembles reports whether the call may be meant as a further gather of start.
func (u unstarted) resembles(start *started) bool {
	return u.call.Action == Gather && u.alike(start) && len(changedParams(start, u.params)) == 0 && start.call.Cluster == u.call.Cluster
}

// changedParams returns those of a call's own params that the start did not have.
func changedParams(start *started, own *userfile.Node) []*userfile.Node {
	return slices.DeleteFunc(slices.Clone(own.Children), func(param *userfile.Node) bool {
		return bytes.Equal(param.JSON(), start.params.GetFold(param.Key).JSON())
	})
}
