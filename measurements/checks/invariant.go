package checks

import (
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/expr"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

const invariantName = "Invariant"

var (
	violationsMetric = framework.MetricInfo{
		Name: "violations", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Doc: "Times that an object broke the rule for longer than grace.",
	}
	longestMetric = framework.MetricInfo{
		Name: "violation.max", Unit: reports.Seconds, Better: reports.Lower,
		Doc: "How long the longest violation lasted.",
	}
	checkedMetric = framework.MetricInfo{
		Name: "checked", Unit: reports.Count, Better: reports.Neutral,
		Doc: "Objects that the rule was checked on.",
	}

	errStepsUnseen = errors.New("it was false across changes that went unseen, so oldObject was not the version just before")
)

// InvariantConfig selects objects, and states what is always true of each.
type InvariantConfig struct {
	APIVersion    string `json:"apiVersion"    doc:"Such as v1 or example.com/v1. Required."`
	Kind          string `json:"kind"          doc:"Any kind. Required."`
	Namespace     string `json:"namespace"     doc:"Default: all namespaces."`
	LabelSelector string `json:"labelSelector" doc:"Selects objects by label."`

	Rule  string        `json:"rule"  doc:"A CEL expression on object and oldObject that must always be true. Required." syntax:"cel" limit:"true"`
	Grace time.Duration `json:"grace" doc:"How long an object may break the rule. Default: not even for one write." min:"0"`
}

// Validate reports all that is wrong with the config, and compiles the rule to do so.
func (c InvariantConfig) Validate() error {
	set, _ := c.compile()
	err := errors.Join(validateQuery(c.query()), params.Validate(c), set.Err())
	if c.Rule == "" {
		err = errors.Join(err, errors.New("rule is required"))
	}
	return err
}

func (c InvariantConfig) compile() (*expr.Set, *expr.Expr) {
	set := expr.NewSet(c.APIVersion, c.Kind)
	return set, set.Predicate(c.Rule, "rule")
}

func (c InvariantConfig) query() framework.Query {
	return framework.Query{APIVersion: c.APIVersion, Kind: c.Kind, Namespace: c.Namespace, LabelSelector: c.LabelSelector}
}

// Invariant checks a rule from Start on. The kind need not be served by then.
type Invariant struct{ invariantMeasurement }

type invariantMeasurement = *fold.Measurement[InvariantConfig]

// NewInvariant returns a measurement that is not yet started.
func NewInvariant(config InvariantConfig) *Invariant {
	return &Invariant{fold.New(invariantName, config, &invariant{})}
}

type invariant struct {
	rule            *expr.Expr
	episodes        *fold.Episodes[types.UID]
	breaking        *fold.Gauge
	checked, events int
	errors          expr.Errors
}

func (m *invariant) Attach(sources *fold.Sources, config InvariantConfig) error {
	set, rule := config.compile()
	set.UseRedactor(sources.Env().Redactor())
	*m = invariant{rule: rule, episodes: fold.NewEpisodes[types.UID](sources, config.Grace), breaking: sources.NewGauge()}
	view := expr.NewView(set, func(_ *unstructured.Unstructured, s expr.Snapshot) expr.Snapshot {
		if !rule.ReadsOld() {
			if holds, _ := rule.Holds(expr.Pair{New: &s}); holds {
				return set.Light(s)
			}
		}
		return s
	})
	fold.Watch(sources, view, config.query(), func(c fold.Change[expr.Snapshot]) {
		isBroken := c.New != nil && m.check(c, config.Kind)
		if !isBroken {
			m.episodes.End(c.Object().UID, c.When)
		}
		m.breaking.Value = m.episodes.Open()
	})
	return nil
}

// check judges a version, and opens an episode if the version breaks the rule.
func (m *invariant) check(c fold.Change[expr.Snapshot], kind string) (isBroken bool) {
	m.events++
	if c.Old == nil {
		m.checked++
	}
	pair := expr.PairOf(c, func(object *framework.Object[expr.Snapshot]) *expr.Snapshot { return &object.Value })
	holds, err := m.rule.Holds(pair)
	if !holds && err == nil && c.Net && m.rule.ReadsOld() {
		err = errStepsUnseen
	}
	failed := m.errors.Add(err, "rule", c.New.Namespace, c.New.Name)
	if failed || holds {
		return false
	}
	violation, isNew := m.episodes.Begin(c.New.UID, c.When)
	if isNew {
		violation.Kind = "broken rule"
		violation.Object = kind + " " + fold.Name(c.New.Namespace, c.New.Name)
		violation.Detail = m.rule.Values(pair)
	}
	return true
}

// Wait lets an object that breaks the rule at the gather use up its grace.
func (m *invariant) Wait(config InvariantConfig) fold.Wait {
	if config.Grace == 0 {
		return fold.Wait{}
	}
	return fold.Wait{Timeout: config.Grace + time.Millisecond, Done: func() bool { return m.episodes.Open() == 0 }}
}

func (m *invariant) Write(sheet *fold.Sheet, config InvariantConfig) {
	sheet.Count(checkedMetric.Of(float64(m.checked), m.events))
	if m.checked == 0 {
		sheet.Doubt("no " + selection.Describe(config.Kind, config.query()) + " was seen")
		return
	}
	m.episodes.Write(sheet, violationsMetric, longestMetric, m.events)
	sheet.Series(framework.MetricInfo{Name: "breaking", Unit: reports.Count}, &m.breaking.Timeline)
	var first string
	if named := m.episodes.Name(sheet); len(named) > 0 {
		v := named[0]
		first = strings.TrimSuffix(v.Object+" at "+clock(v.Started)+" for "+reports.Seconds.Format(v.Seconds)+": "+v.Detail, ": ")
	}
	m.errors.Write(sheet)
	sheet.Detail(first, violationsMetric.Name, longestMetric.Name)
	noViolations := fold.Exactly(violationsMetric.Name, 0)
	if m.rule.ReadsOld() {
		noViolations = noViolations.OnChanges()
	}
	sheet.Require(noViolations, first)
}
