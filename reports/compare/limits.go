package compare

import (
	"fmt"
	"math"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
)

// limits are what a policy allows one metric.
type limits struct {
	ignore bool
	// isNamed says that a rule spells out the metric's name.
	isNamed          bool
	tolerance, floor float64
	// hasOwnTolerance and hasOwnFloor say that a rule has set them.
	hasOwnTolerance, hasOwnFloor bool
	accept                       *quantity
	reason                       string
}

// defaultFloor is a change too small to matter, or to be told from the scheduling of processes.
func (m *metric) defaultFloor() float64 {
	isCentral := strings.HasSuffix(m.Name, ".p50") || strings.HasSuffix(m.Name, ".mean")
	switch {
	case m.Unit == reports.Seconds && isCentral:
		return 0.002
	case m.Unit == reports.Seconds && m.isTail():
		return 0.025
	case m.Unit == reports.Seconds, m.Unit == reports.Cores:
		return 0.01
	case m.Unit == reports.Bytes:
		return 1 << 20
	case m.Unit == reports.Ratio:
		return 0.001
	case m.Unit == reports.Count && !m.isConfirmed:
		return 3
	default:
		return 0
	}
}

// isFarApart reports whether the step from one loss to another is more than a busy machine does to unchanged runs.
func (m *metric) isFarApart(base, next float64) bool {
	factor, gap := 4.0, 0.0
	switch {
	case m.Unit == reports.Seconds && m.isTail():
		gap = 3
	case m.Unit == reports.Seconds:
		gap = 2
	case m.Unit == reports.Count && m.dependsOnItsStart() && base != 0 && next != 0:
		return false
	case m.Unit == reports.Count:
		factor, gap = 3, 15
	case m.Unit == reports.Bytes:
		factor = 3
	case m.Unit == reports.Ratio:
		gap = 0.2
	case m.Unit == reports.Cores:
		gap = 0.5
	}
	return next-base >= max(gap, (factor-1)*min(math.Abs(base), math.Abs(next))) && beyond(next, m.limit(base))
}

// allowance is by how much a loss may grow from base before that is a regression.
func (m *metric) allowance(base float64) float64 { return max(m.tolerance*math.Abs(base), m.floor) }

// limit is the largest loss that passes, given the base runs'.
func (m *metric) limit(base float64) float64 { return max(base+m.allowance(base), m.accepted(base)) }

func (m *metric) isSteadyCount(base sample) bool {
	return m.Unit == reports.Count && !m.hasOwnFloor && base.isConstant()
}

// steadyLimit is the limit of a count on which all base runs agree. The default floor is there for counts that vary, so it does not apply.
func (m *metric) steadyLimit(base float64) float64 {
	return max(base+m.tolerance*math.Abs(base), m.accepted(base))
}

// accepted is the largest loss that the policy accepts as a known regression.
func (m *metric) accepted(base float64) float64 {
	switch {
	case m.accept == nil:
		return base
	case m.accept.unit == reports.Ratio:
		return base + m.accept.value*math.Abs(m.loss(base))
	default:
		return m.loss(m.accept.value)
	}
}

func (m *metric) describeLimit() string {
	text := "beyond the tolerance of " + reports.Ratio.Format(m.tolerance)
	switch {
	case m.accept != nil:
		return fmt.Sprintf("beyond the accepted %s", m.accept.text)
	case m.Exact:
		return "a correctness count has no tolerance"
	case m.isNewKind:
		return "a new kind of " + m.describeKind()
	case m.isAvailability():
		return "what was unavailable grew " + text
	case m.floor > 0 && m.Unit != reports.Count:
		return text + " and " + m.Unit.Format(m.floor)
	default:
		return text
	}
}

func (m *metric) describeKind() string {
	if len(m.Labels) == 1 && m.Labels["code"] != "" && !m.hasNoDirection {
		return "error, code " + m.Labels["code"]
	}
	return "request, " + m.request()
}

// request spells a kind of request, such as "get services (404)".
func (m *metric) request() string {
	resource := strings.TrimSuffix(m.Labels["resource"]+"/"+m.Labels["subresource"], "/")
	text := strings.TrimSpace(m.Labels["verb"] + m.Labels["method"] + " " + resource)
	code := m.Labels["code"]
	switch {
	case text == "":
		return "code " + code
	case code == "" || strings.HasPrefix(code, "2"):
		return text
	default:
		return text + " (" + code + ")"
	}
}

func (m *metric) describeAcceptance() string {
	return strings.TrimSuffix(fmt.Sprintf("accepted up to %s: %s", m.accept.text, m.reason), ": ")
}
