package reports

// Verdict is the outcome of a check, a measurement, a step or a run.
type Verdict string

// The verdicts. Inconclusive means that the evidence allows both a pass and a failure.
const (
	Pass         Verdict = "pass"
	Fail         Verdict = "fail"
	Inconclusive Verdict = "inconclusive"
	Skipped      Verdict = "skipped"
)

// Known reports whether v is one of the four verdicts.
func (v Verdict) Known() bool { return v == Pass || v == Fail || v == Inconclusive || v == Skipped }

// Worst combines verdicts: fail outranks inconclusive, then pass, then skipped.
// No verdict at all, or an unknown one, is inconclusive.
func Worst(verdicts ...Verdict) Verdict {
	if len(verdicts) == 0 {
		return Inconclusive
	}
	worst := Skipped
	for _, v := range verdicts {
		switch v {
		case Fail:
			return Fail
		case Skipped:
		case Pass:
			if worst == Skipped {
				worst = Pass
			}
		default:
			worst = Inconclusive
		}
	}
	return worst
}
