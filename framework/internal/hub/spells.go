package hub

import (
	"time"

	"github.com/plimsoll/plimsoll/reports"
)

// The causes of a blind spell.
const (
	Resume     = "resume"
	Stall      = "stall"
	relist     = "relist"
	overflow   = "overflow"
	starvedCPU = "starvation"
)

const maxSpells = 200

// spells is a bounded list. When it is full the last spell grows to cover each new one,
// which overstates the blindness and so can never cause a pass.
type spells []reports.BlindSpell

func (s *spells) add(spell reports.BlindSpell) {
	if len(*s) < maxSpells {
		*s = append(*s, spell)
		return
	}
	last := &(*s)[maxSpells-1]
	// Both ends are in seconds from the start of the last spell.
	start := spell.Started.Sub(last.Started).Seconds()
	end := max(last.Seconds, start+spell.Seconds)
	last.Seconds = end
	if start < 0 {
		last.Started = spell.Started
		last.Seconds = end - start
	}
	if spell.Lossy {
		last.Lossy, last.Cause = true, spell.Cause
	}
	if last.Stream != spell.Stream {
		last.Stream = "several streams"
	}
}

func endedAt(spell reports.BlindSpell, end time.Time) reports.BlindSpell {
	spell.Seconds = end.Sub(spell.Started).Seconds()
	return spell
}
