package framework_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

type familyConfig struct{ Family string }

func (c familyConfig) HasMetric(name string) bool { return strings.HasPrefix(name, c.Family) }

func TestAnExpectationThatCanMatchNothingIsRefused(t *testing.T) {
	g := NewWithT(t)
	calls := framework.MetricInfo{Name: "calls", Unit: reports.Count, Labels: []framework.Label{
		{Name: "verb", Values: []string{"get", "list"}},
		{Name: "code", Check: reports.CheckStatusCode},
	}}
	method := framework.Define(framework.Method{Name: "Calls", Metrics: []framework.MetricInfo{calls, {Name: "*"}}},
		func(familyConfig) *dumps { return &dumps{} })
	params, err := method.Bind(framework.FromConfig(familyConfig{Family: "queue"}))
	g.Expect(err).NotTo(HaveOccurred())
	for line, want := range map[string]OmegaMatcher{
		"calls{verb=get,code=503} == 0": Succeed(),
		"queue.max{any=thing} < 3":      Succeed(),
		"expired == 0":                  MatchError(HavePrefix(`Calls has no metric "expired"`)),
		"calls < 5s":                    MatchError(ContainSubstring("calls is in count")),
		"calls{verb=LIST} == 0":         MatchError(HaveSuffix("verb is one of get, list")),
		"calls{code=5xx} == 0":          MatchError(ContainSubstring("code is never 5xx")),
		"calls{verbs=get} == 0":         MatchError(HaveSuffix("calls has no label verbs, only verb, code")),
	} {
		e, err := reports.ParseExpectation(line)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(method.CheckExpectation(params, e)).To(want, line)
	}
}
