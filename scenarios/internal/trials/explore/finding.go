package explore

import (
	"slices"

	"github.com/plimsoll/plimsoll/reports"
)

type finding struct {
	reports.Defect
	// confirmed are the symptoms of the trial that confirmed it, and earlier those of the trials before, which may have been passing.
	confirmed, earlier []symptom
}

// covers takes the symptoms of another case that has been confirmed.
func (f *finding) covers(confirmed []symptom) bool { return hasCause(f.confirmed, confirmed[0].cause) }

// explains takes the symptoms of a first try. Those may be a slow repair or chance, so they must include
// the first symptom that the finding has shown twice.
func (f *finding) explains(suspected []symptom) bool {
	recurring := slices.IndexFunc(f.confirmed, func(s symptom) bool { return hasCause(f.earlier, s.cause) })
	isFamiliar := f.covers(suspected) || hasCause(f.earlier, suspected[0].cause)
	return isFamiliar && hasCause(suspected, f.confirmed[recurring].cause)
}
