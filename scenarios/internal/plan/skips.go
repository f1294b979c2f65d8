package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/provision"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// Skip is something that a scenario asks for and Plimsoll does not measure.
type Skip struct {
	At                 Position
	Method, Identifier string
	framework.Skip
	// Whole says that the method is never measured. Otherwise the skip is of a part.
	Whole bool
	// Claim is set for a part that has a limit.
	Claim *claims.Claim
}

// String gives the place, the measurement and the reason.
func (s Skip) String() string {
	return fmt.Sprintf("%s: %s: %s", s.At, measurementName(s.Method, s.Identifier), s.Reason)
}

// addSkip lists each skip once, at its first mention.
func (l *loader) addSkip(call *Call, part framework.Skip) {
	skip := Skip{Method: call.Method.Name, Identifier: call.Identifier, Skip: part, Whole: call.Method.Skip != ""}
	if l.skipped[skip] {
		return
	}
	l.skipped[skip] = true
	skip.At = call.At
	if part.HasLimit {
		skip.Claim = l.addLimit(call, call.At, "a limit on one of its parts", nil).Claim
	}
	l.scenario.Skips = append(l.scenario.Skips, skip)
}

// skipMethod notes a call of a method that is never measured, and whether a limit is lost with it.
func (l *loader) skipMethod(m mention) {
	l.refuseEmptyThresholds(m.written)
	m.Needs.HasLimit = setsLimit(m.written)
	l.addSkip(m.Call, framework.Skip{Reason: m.Method.Skip})
}

// refuseEmptyThresholds is checkLimitValues for the params of a skipped method. They have no tags, so it goes by their keys.
func (l *loader) refuseEmptyThresholds(params *userfile.Node) {
	params.Walk(func(n *userfile.Node) {
		if namesThreshold(strings.ToLower(n.Key)) && (n.IsNull() || l.Strict && isEmpty(n)) {
			l.refuseNoValue(n)
		}
	})
}

// setsLimit looks for a limit in the params of a skipped method. They have no type, so it goes by ClusterLoader2's usual keys.
func setsLimit(params *userfile.Node) bool {
	if enabled, err := strconv.ParseBool(params.GetFold("enableViolations").String()); err == nil {
		return enabled
	}
	return slices.ContainsFunc(params.Children, func(param *userfile.Node) bool {
		key := strings.ToLower(param.Key)
		if on, err := strconv.ParseBool(param.Text); err == nil && strings.HasPrefix(key, "failon") {
			return on
		}
		limit, err := time.ParseDuration(param.Text)
		turnedOff := strings.TrimSpace(param.Text) == "" || err == nil && limit == 0
		return namesThreshold(key) && !turnedOff
	})
}

// namesThreshold also takes a key that ends in a misspelling of the word, as nothing else would notice that slip.
func namesThreshold(key string) bool {
	const word = "threshold"
	for start := range key {
		if strings.HasPrefix(key[start:], word) || userfile.Near(key[start:], word) {
			return true
		}
	}
	return false
}

// faultInPlaceOf returns the fault that stands in for a step's only measurement, or nil if there is none.
// A fault is undone even after a kill, which no measurement can promise.
func (l *loader) faultInPlaceOf(step *WrittenStep, cluster clusters.Spec) *steps.Fault {
	if len(step.Measurements) != 1 {
		return nil
	}
	w := step.Measurements[0]
	method, _ := l.findMethod(w.Method)
	if method.Fault == nil || w.Cluster != "" || len(w.Instances) > 0 {
		return nil
	}
	if provider := provision.Foresee(cluster); provider != clusters.Local && provider != clusters.Kind {
		return nil
	}
	spec, err := method.Fault(func(config any) error { return l.Decode(w.Params, config) })
	l.Fail(w.At, err)
	return &steps.Fault{Spec: spec}
}
