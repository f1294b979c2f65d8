package expect

import (
	"fmt"
	"math"
	"reflect"
	"runtime"
	"strings"
	"sync"

	"github.com/onsi/gomega"
	"github.com/onsi/gomega/format"
	"github.com/onsi/gomega/types"

	"github.com/plimsoll/plimsoll/reports"
)

// finding is what one look at a subject showed.
type finding struct {
	holds bool
	// found completes "Found ...", and details follow it a line each.
	found   string
	details []string
	// unknown means that neither the matcher nor its negation is satisfied.
	unknown bool
	// blind means that the cluster could not be read.
	blind bool
	// hopeless means that waiting for it to hold is of no use.
	hopeless bool
}

func unreadable(err error) finding {
	return finding{unknown: true, blind: true, found: "no answer: " + err.Error()}
}

func (f finding) message(subject, expected string) string {
	return strings.Join(append([]string{"Expected " + subject + " " + expected, "Found " + f.found}, indented(f.details)...), "\n")
}

func indented(lines []string) []string {
	out := make([]string, len(lines))
	for i, line := range lines {
		out[i] = "  " + line
	}
	return out
}

const neither = "This satisfies neither the matcher nor its negation."

// unknownError is shown by Gomega as plain text, where it would dump another error's fields.
type unknownError string

func (e unknownError) Error() string                { return string(e) }
func (e unknownError) FormattedGomegaError() string { return string(e) }

// GomegaString keeps an older Gomega, which dumps it all the same, from showing the text twice.
func (unknownError) GomegaString() string { return "" }

// liveSubject is something in a cluster that a matcher can be applied to.
type liveSubject interface {
	comparable
	String() string
	cluster() *Cluster
}

// liveMatcher judges a subject that changes.
type liveMatcher[S liveSubject] struct {
	name, subjects string
	// expected completes "Expected SUBJECT to ...".
	expected string
	// look reads the watches. With confirm, they catch up with the cluster first, which costs requests.
	look func(subject S, confirm bool) finding
	// causes, if set, gives more details for a failure's message.
	causes func(subject S) []string

	mu   sync.Mutex
	last finding
	// confirmed is the subject whose latest confirmed look gave an answer.
	confirmed S
}

func (m *liveMatcher[S]) Match(actual any) (bool, error) {
	var none S
	subject, ok := actual.(S)
	if !ok || subject == none {
		return false, fmt.Errorf("%s expects %s. Got:\n%s", m.name, m.subjects, format.Object(actual, 1))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	wanted, known := wantedMatch()
	f := m.observe(subject, wanted, known)
	message := func() string { return subject.cluster().redact(f.message(subject.String(), "to "+m.expected)) }
	switch {
	case f.unknown:
		return false, unknownError(message() + "\n" + neither)
	case !f.holds && f.hopeless && known && wanted:
		return false, gomega.StopTrying(message())
	default:
		return f.holds, nil
	}
}

// observe looks at the subject. It confirms a look unless that is known not to end the wait.
func (m *liveMatcher[S]) observe(subject S, wanted, known bool) finding {
	if known && m.confirmed == subject {
		m.last = m.look(subject, false)
		isWanted := !m.last.unknown && m.last.holds == wanted
		givesUp := m.last.hopeless && wanted
		if !isWanted && !givesUp {
			return m.last
		}
	}
	m.last = m.look(subject, true)
	m.confirmed = subject
	if m.last.blind {
		var none S
		m.confirmed = none
	}
	return m.last
}

func (m *liveMatcher[S]) FailureMessage(actual any) string { return m.failure(actual, "to ") }

func (m *liveMatcher[S]) NegatedFailureMessage(actual any) string {
	return m.failure(actual, "not to ")
}

func (m *liveMatcher[S]) failure(actual any, to string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	subject, _ := actual.(S)
	// A confirmed look finds out if the polls were blind.
	f := m.last
	if fresh := m.look(subject, true); fresh.unknown || fresh.holds == f.holds {
		f = fresh
	}
	if m.causes != nil {
		f.details = append(m.causes(subject), f.details...)
	}
	return subject.cluster().redact(f.message(subject.String(), to+m.expected))
}

// wantedMatch tells Should from ShouldNot, which Gomega does not tell its matchers, by the call stack.
// It knows only when Eventually or Consistently calls the matcher directly. In every other case,
// a change inside Gomega included, each look is confirmed: that costs requests, but is never wrong.
func wantedMatch() (wanted, known bool) {
	var callers [8]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for {
		frame, _ := frames.Next()
		method, inside := strings.CutPrefix(frame.Function, "github.com/onsi/gomega/internal.(*AsyncAssertion).")
		if !inside {
			return false, false
		}
		if method == "Should" || method == "ShouldNot" {
			return method == "Should", true
		}
	}
}

// count is an expected number: an integer, or a matcher for one.
type count struct {
	matcher types.GomegaMatcher
	text    string
	// explains is set for the test's own matcher, whose message says what it wants.
	explains bool
	err      error
}

func newCount(expected any, noun string) count {
	if matcher, ok := expected.(types.GomegaMatcher); ok {
		return count{matcher: matcher, explains: true, text: "a matching number of " + noun + "s"}
	}
	value := reflect.Indirect(reflect.ValueOf(expected)) // spec.replicas is a pointer
	if !value.CanInt() {
		return count{text: noun + "s", err: fmt.Errorf("the count must be an integer or a matcher, not %T", expected)}
	}
	return count{matcher: gomega.Equal(int(value.Int())), text: plural(int(value.Int()), noun)}
}

// judge fills in whether the number holds, and for a matcher what that has to say.
func (c count) judge(n int, f finding) finding {
	err := c.err
	if err == nil {
		f.holds, err = c.matcher.Match(n)
	}
	if err != nil {
		return finding{unknown: true, found: "a mistake in the test: " + err.Error()}
	}
	if c.explains {
		explain := c.matcher.FailureMessage
		if f.holds {
			explain = c.matcher.NegatedFailureMessage
		}
		f.details = append([]string{strings.Join(strings.Fields(explain(n)), " ")}, f.details...)
	}
	return f
}

// isDecidedDespite reports whether a count of zero, with this caveat, may satisfy the matcher or its negation.
// For a selection that never matched, that is so only if the question is whether there are any at all.
func (c count) isDecidedDespite(caveat *reports.Caveat) bool {
	if caveat.Meets != reports.MeetsNone {
		return false
	}
	holdsFor := func(n int) bool { return c.judge(n, finding{}).holds }
	return holdsFor(0) != holdsFor(1) && holdsFor(1) == holdsFor(2) && holdsFor(1) == holdsFor(math.MaxInt32)
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// describe names a selection, such as "Deployment shop/web" or "Leases in shop with app=web".
func describe(kind, namespace, name, labelSelector string) string {
	switch {
	case name != "":
		return kind + " " + strings.TrimPrefix(namespace+"/"+name, "/")
	case namespace != "":
		kind += "s in " + namespace
	default:
		kind += "s"
	}
	if labelSelector != "" {
		kind += " with " + labelSelector
	}
	return kind
}
