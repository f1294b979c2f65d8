package reports

import "fmt"

// Claim is something that a scenario asks for, and that has to happen before its run can pass.
// It starts out unmet, and only evidence meets it.
type Claim struct {
	Kind ClaimKind `json:"kind"`
	// At is the file and line, or the flag, that makes the claim.
	At   string `json:"at,omitempty"`
	What string `json:"what"`
	// Met says that a limit was judged, whether it held or not; that a load was made; and so on.
	Met bool `json:"met"`
	// Waived says that the claim is unmet, and that the user has accepted that.
	Waived bool `json:"waived,omitempty"`
	// Reason says why the claim is unmet.
	Reason string `json:"reason,omitempty"`
	// AllowSkip is the method that --allow-skip must name to waive the claim, if that would do.
	AllowSkip string `json:"allowSkip,omitempty"`
}

// ClaimKind says what a [Claim] is about.
type ClaimKind string

// The kinds of claim.
const (
	LimitClaim   ClaimKind = "limit"
	LoadClaim    ClaimKind = "load"
	FaultClaim   ClaimKind = "fault"
	CommandClaim ClaimKind = "command"
	ProcessClaim ClaimKind = "process"
)

// String gives the claim's place, what it asks for and, if it is unmet, why.
func (c Claim) String() string {
	text := c.What
	if c.At != "" {
		text = c.At + ": " + text
	}
	if c.Met {
		return text
	}
	return fmt.Sprintf("%s: %s", text, c.Reason)
}

// UnmetClaims lists the claims that keep the run from passing.
func (r *Report) UnmetClaims() []Claim {
	var unmet []Claim
	for _, claim := range r.Claims {
		if !claim.Met && !claim.Waived {
			unmet = append(unmet, claim)
		}
	}
	return unmet
}
