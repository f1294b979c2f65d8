package plan

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
)

// Limit is a claim that a gather meets by judging it.
type Limit struct {
	Claim *claims.Claim
	// Rule is the expectation, or nil for a limit in the params.
	Rule *reports.Expectation
}

// limitKind is the tag `limit` on a field of a method's config.
type limitKind string

const (
	noLimit limitKind = ""
	// plainLimit is a limit for which zero is a value like any other, and nonzeroLimit one that a zero turns off.
	plainLimit   limitKind = "true"
	nonzeroLimit limitKind = "nonzero"
	// timeoutLimit bounds a wait.
	timeoutLimit limitKind = "timeout"
	// limitSwitch says whether the other limits are enforced, or only reported.
	limitSwitch limitKind = "switch"
)

// limitParam is a param with the tag `limit`.
type limitParam struct {
	*userfile.Node
	kind limitKind
	// isText is set for one that is a file or an expression, and no amount.
	isText bool
}

func limitKindOf(field userfile.Field) limitKind { return limitKind(field.Tag.Get("limit")) }

// taggedParams returns the keys of a map whose fields have the tag `limit`.
func taggedParams(fields []userfile.Field, written *userfile.Node) []limitParam {
	var tagged []limitParam
	for _, field := range fields {
		kind, param := limitKindOf(field), written.GetFold(field.Key)
		if param != nil && kind != noLimit {
			tagged = append(tagged, limitParam{Node: param, kind: kind, isText: field.Type.Kind() == reflect.String})
		}
	}
	return tagged
}

// taggedAtAnyDepth is taggedParams for a value of type t, and for each struct in its fields, lists and maps.
func taggedAtAnyDepth(t reflect.Type, written *userfile.Node) (tagged []limitParam) {
	if t == nil || written.IsNull() {
		return nil
	}
	t = userfile.Elem(t)
	switch t.Kind() {
	case reflect.Struct:
		fields := userfile.Fields(t)
		tagged = taggedParams(fields, written)
		for _, field := range fields {
			tagged = append(tagged, taggedAtAnyDepth(field.Type, written.GetFold(field.Key))...)
		}
	case reflect.Slice, reflect.Map:
		for _, item := range written.Children {
			tagged = append(tagged, taggedAtAnyDepth(t.Elem(), item)...)
		}
	}
	return tagged
}

// limitParams returns those of the params that set a limit. A list or a map of limits counts as one.
func limitParams(method framework.Method, params *userfile.Node) []limitParam {
	return slices.DeleteFunc(taggedParams(paramFields(method), params), func(p limitParam) bool { return p.kind == limitSwitch })
}

// isLimit reports whether a param sets a limit, or enforces the limits. A timeout only bounds the wait for one.
func isLimit(method framework.Method, param *userfile.Node) bool {
	return slices.ContainsFunc(paramFields(method), func(field userfile.Field) bool {
		kind := limitKindOf(field)
		return strings.EqualFold(field.Key, param.Key) && kind != noLimit && kind != timeoutLimit
	})
}

func isEmpty(n *userfile.Node) bool {
	return n.IsNull() || n.Kind == userfile.Scalar && strings.TrimSpace(n.Text) == ""
}

func isZero(n *userfile.Node) bool {
	if number, err := strconv.ParseFloat(n.Text, 64); err == nil {
		return number == 0
	}
	duration, err := time.ParseDuration(n.Text)
	return err == nil && duration == 0
}

// turnedOff reports whether the param is written, but sets no limit.
func (p limitParam) turnedOff() bool {
	return isEmpty(p.Node) || p.kind != plainLimit && isZero(p.Node)
}

// checkLimitValues refuses a limit that has lost its value.
// ClusterLoader2's configs write 0 or "" on purpose, for no limit, and leave the name of a file empty.
func (l *loader) checkLimitValues(m mention) {
	for _, param := range taggedAtAnyDepth(m.Method.ConfigType(), m.written) {
		switch {
		case param.kind == limitSwitch && isEmpty(param.Node):
			l.Failf(param.At, "%s has no value: write true or false", param.Key)
		case param.IsNull() && !param.isText, l.Strict && isEmpty(param.Node):
			l.refuseNoValue(param.Node)
		case l.Strict && param.kind == nonzeroLimit && isZero(param.Node):
			l.Failf(param.At, "%s is 0, which does not limit anything to zero: give it a value above zero, or remove it", param.Key)
		case param.Kind == userfile.Map:
			l.refuseNulls(param.Node)
		}
	}
}

func (l *loader) refuseNoValue(limit *userfile.Node) {
	l.Failf(limit.At, "%s has no value: give it one, or remove it", limit.Key)
}

// boundedMetrics names the metrics on which the params set a limit. The tag `bounds` lists those of a param.
func boundedMetrics(method framework.Method, written *userfile.Node) []string {
	var metrics []string
	for _, field := range paramFields(method) {
		bounds, param := field.Tag.Get("bounds"), written.GetFold(field.Key)
		if bounds != "" && param != nil && !isEmpty(param) && !isZero(param) {
			metrics = append(metrics, strings.Split(bounds, ",")...)
		}
	}
	return metrics
}

// enforceLimits turns on each switch that a strict file says nothing of, if the file writes a limit that the switch enforces.
// The tag `enforces` ties a switch to one param. Without it, the switch is for all limits.
func (l *loader) enforceLimits(method framework.Method, params *userfile.Node) *userfile.Node {
	if !l.Strict {
		return params
	}
	enforced := params.Copy()
	for _, field := range paramFields(method) {
		if limitKindOf(field) != limitSwitch || params.GetFold(field.Key) != nil {
			continue
		}
		only := field.Tag.Get("enforces")
		hasLimit := slices.ContainsFunc(limitParams(method, params), func(p limitParam) bool {
			return p.kind != timeoutLimit && (only == "" || strings.EqualFold(p.Key, only))
		})
		if hasLimit {
			enforced.Put(field.Key, &userfile.Node{At: params.At, Kind: userfile.Scalar, Text: "true"})
		}
	}
	return enforced
}

// addLimit lists a line's limit once, however often a module or a YAML anchor repeats that line.
func (l *loader) addLimit(call *Call, at Position, what string, rule *reports.Expectation) Limit {
	line := limitLine{at: at, cluster: call.Cluster, what: call.String() + ": " + what}
	if l.limitClaims[line] == nil {
		l.limitClaims[line] = l.scenario.Claims.Add(reports.LimitClaim, at, line.what)
	}
	return Limit{Claim: l.limitClaims[line], Rule: rule}
}

type limitLine struct {
	at            Position
	cluster, what string
}

// claimLimits lists the limits that a mention itself writes. Its params must have been bound.
func (l *loader) claimLimits(m mention) []Limit {
	var limits []Limit
	for _, line := range m.lines {
		limits = append(limits, l.addLimit(m.Call, line.at, line.rule.String(), &line.rule))
	}
	if m.Needs.LimitsOff {
		return limits
	}
	written := slices.DeleteFunc(limitParams(m.Method, m.written), limitParam.turnedOff)
	for _, param := range written {
		what := param.Key
		if param.Kind == userfile.Scalar {
			what += " " + param.Text
		}
		limits = append(limits, l.addLimit(m.Call, param.At, what, nil))
	}
	if len(written) == 0 && m.Needs.HasLimit {
		limits = append(limits, l.addLimit(m.Call, m.At, "its limits", nil))
	}
	return limits
}

// noteLoads takes the claims that a step has just listed, and gives the loads among them to the measurements of loads.
func (c *lifecycles) noteLoads(listed claims.List, cluster string) {
	loads := slices.DeleteFunc(slices.Clone(listed), func(claim *claims.Claim) bool { return claim.Kind != reports.LoadClaim })
	for _, life := range c.measuring() {
		if life.Method.MeasuresLoad && life.Cluster == cluster {
			life.loads = append(life.loads, loads...)
		}
	}
}

// markOwnLimits takes the limits of a gather, and tells the loads so far which of their metrics the scenario judges.
// A load that begins after the gather is not judged by it.
func (life *lifecycle) markOwnLimits(limits []Limit) {
	for _, limit := range limits {
		if limit.Rule == nil {
			continue
		}
		for _, load := range life.loads {
			load.OwnLimits = append(load.OwnLimits, limit.Rule.Metric())
		}
	}
}

// markFinalLimits is markOwnLimits for the gathers that the file does not write.
func (c *lifecycles) markFinalLimits() {
	for _, life := range c.all {
		life.markOwnLimits(life.unjudged)
	}
}
