package fold

import (
	"cmp"
	"context"
	"errors"
	"slices"
)

var errLate = errors.New("changes from before the gather were seen only after it")

// audit checks a sheet after it was written. A catch-up shows that a watch has the objects as they are, but one may
// have come and gone in a stall. So the watch must go on past the catch-up's mark with nothing more to tell of the time before.
type audit struct {
	source *Source
	proof  proof
	// gaps is how many the source had at the read.
	gaps         int
	late, passed bool
}

func (s *Source) beginAudit() *audit {
	a := &audit{source: s, proof: s.last, gaps: len(s.gaps())}
	s.audits = append(s.audits, a)
	return a
}

// saw notes an event's version, which is 0 for one that cannot be placed.
func (a *audit) saw(version uint64) {
	if !a.passed {
		a.passed = a.proof.mark.Version != 0 && version > a.proof.mark.Version
		a.late = a.late || !a.passed || len(a.source.gaps()) > a.gaps
	}
}

func (a *audit) failure() error {
	if a.late || !a.passed && len(a.source.gaps()) > a.gaps {
		return errLate
	}
	if !a.passed && a.source.stopped {
		return errors.New("a watch ended before its history was proved")
	}
	return nil
}

func (g *gathering) dropAudits() {
	for _, a := range g.audits {
		a.source.audits = slices.DeleteFunc(a.source.audits, func(other *audit) bool { return other == a })
	}
	g.audits = nil
}

// prove returns nil if the sheet missed nothing that its gaps do not allow for.
func (g *gathering) prove(ctx context.Context) error {
	failures := make([]error, len(g.audits))
	each(g.audits, func(i int, a *audit) {
		failures[i] = a.source.feed.prove(ctx, a.proof.mark)
		g.sources.loop.Do(func() { failures[i] = cmp.Or(a.failure(), failures[i]) })
	})
	return cmp.Or(failures...)
}
