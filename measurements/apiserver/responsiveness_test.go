package apiserver_test

import (
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/measurements/apiserver"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
)

func TestSingleResourceThresholdNeedsACallToJudge(t *testing.T) {
	t.Parallel()
	type config = apiserver.ResponsivenessConfig
	earlier := calls(getPod, 0, 0, 0, 500)
	lists, gets := earlier+calls(listPods, 10), calls(getPod, 10, 0, 0, 500)
	ownLimit := []apiserver.Threshold{{Verb: "GET", Resource: "pods", Scope: "resource", Threshold: time.Minute}}
	for name, test := range map[string]struct {
		config config
		page   string
		passes bool
	}{
		"gets":                     {config{SingleResourceThreshold: time.Second}, gets, true},
		"only lists":               {config{SingleResourceThreshold: time.Second}, lists, false},
		"gets with a limit apart":  {config{SingleResourceThreshold: time.Second, Thresholds: ownLimit}, gets, false},
		"not written":              {config{}, lists, true},
		"only reported":            {config{SingleResourceThreshold: time.Second, ReportOnly: true}, lists, true},
		"ClusterLoader2's default": {config{SingleResourceThreshold: time.Second, OptionalRelaxations: true}, lists, true},
		"tighter than that":        {config{SingleResourceThreshold: time.Millisecond, OptionalRelaxations: true}, lists, false},
	} {
		t.Run(name, func(t *testing.T) {
			s, m := serve(t, earlier), apiserver.NewResponsiveness(test.config)
			must(t, m.Start(t.Context(), s.env))
			result := s.gather(t, m, test.page)
			if test.passes {
				wantVerdict(t, result, reports.Pass, "")
			} else {
				wantVerdict(t, result, reports.Inconclusive, "singleResourceThreshold")
			}
		})
	}
}

func TestStrayCallsBetweenTwoScrapesInARowPassNoLimit(t *testing.T) {
	t.Parallel()
	s := serve(t, calls(getPod, 0, 0, 0, 500))
	call := resulttest.NewCall(t, apiserver.Methods()[0], apiserver.ResponsivenessConfig{})
	call.JustStarted = true
	must(t, call.Start(t.Context(), s.env))
	wantVerdict(t, s.gather(t, call, calls(getPod, 3, 0, 0, 500)), reports.Inconclusive, "gathered as soon as it had started")
}
