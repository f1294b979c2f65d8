package gather

import (
	"context"
	"errors"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/causes"
	"github.com/plimsoll/plimsoll/framework/internal/judge"
	"github.com/plimsoll/plimsoll/framework/internal/source"
)

// Draft takes what a fold writes when it is read. It is what stands behind a fold.Sheet.
type Draft struct {
	judge.Findings
	// Suspects are the objects whose conditions and Events may explain a result that is no pass.
	Suspects causes.Suspects

	Sources *source.Set
	// Coverage is that of all sources, at the read.
	Coverage source.Coverage
	// CutAfter is how long the wait had lasted when it was cut short. It is zero if the wait ran its course.
	CutAfter time.Duration

	// AwaitedKind is the kind of a wait that had nothing to wait for.
	AwaitedKind string

	// figureSources has the sources of each of the Figures.
	figureSources [][]*source.Source
}

// AddFigure adds a figure that rests on the sources of a coverage. A gap of up to harmless hides nothing that counts.
func (d *Draft) AddFigure(figure judge.Figure, coverage source.Coverage, harmless time.Duration) {
	figure.Stale = coverage.Stale != nil
	figure.LongestGap = coverage.LongestGap()
	figure.HasGap = coverage.HasGap() && (harmless == 0 || figure.LongestGap > harmless)
	d.Figures = append(d.Figures, figure)
	d.figureSources = append(d.figureSources, coverage.Sources)
}

// sourcesToAudit returns the sources behind each figure of the history that a rule judges.
func (d *Draft) sourcesToAudit(plan Plan) []*source.Source {
	if d.Stale != nil {
		return nil // no proof could make the result a pass
	}
	judged := map[string]bool{}
	for _, rule := range d.Rules {
		judged[rule.Metric] = true
	}
	for _, e := range plan.Terms.Expectations() {
		judged[e.Metric()] = true
	}
	var sources []*source.Source
	listed := map[*source.Source]bool{}
	for i, figure := range d.Figures {
		needsProof := figure.Kind.OfHistory() && (plan.proveAll || judged[figure.Metric.Name])
		if !needsProof {
			continue
		}
		for _, s := range d.figureSources[i] {
			if !listed[s] && s.CanAudit() {
				listed[s] = true
				sources = append(sources, s)
			}
		}
	}
	return sources
}

const (
	// searchTime bounds the search for causes. A gather whose own time is up gets lateSearchTime.
	searchTime, lateSearchTime = 5 * time.Second, time.Second
	mostCauses                 = 10
)

// Causes asks the cluster why the suspects are held up. It leaves out what the text of said already tells.
// The requests bypass the journal, so the lines must reach no verdict and no metric.
func Causes(ctx context.Context, env *framework.Env, suspects causes.Suspects, said string) []string {
	limit := searchTime
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		ctx, limit = context.WithoutCancel(ctx), lateSearchTime
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	lines := causes.Explain(ctx, access.Hub(env), env.Redactor(), suspects).LinesAfter(said)
	return lines[:min(len(lines), mostCauses)]
}
