package state

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/wording"
	"github.com/plimsoll/plimsoll/scenarios/internal/ignore"
)

// Difference is one way in which a trial differs from every clean run.
type Difference struct {
	kind differenceKind
	key  key
	// name is that of one of the objects in the trial, or else their pattern.
	name string

	// These are for a difference in a count.
	count int
	clean span

	// These are for a difference in a field. got or want is nil where the field is absent.
	path      string
	got, want *field
}

type differenceKind int

const (
	wrongCount differenceKind = iota
	wrongField
	createdTooOften
	deletedTooOften
)

func (d Difference) inCount(kind differenceKind, count int, clean span) Difference {
	d.kind, d.count, d.clean = kind, count, clean
	return d
}

func (d Difference) inField(path string, got, want *field) Difference {
	d.kind, d.path, d.got, d.want = wrongField, path, got, want
	return d
}

// rank puts a status after all else that differs, as it mostly follows from that.
func (d Difference) rank() int {
	if strings.HasPrefix(d.path, "status") {
		return 2*int(d.kind) + 1
	}
	return 2 * int(d.kind)
}

// Cause is equal for differences that are the same but for their values, and for which numbered copy has them.
func (d Difference) Cause() string {
	return Family(fmt.Sprintf("%s %s %s ", d.key.kind, d.key.name, d.path)) + strconv.Itoa(int(d.kind))
}

// Ignore returns the line of `explore.ignore` that would exempt the difference.
func (d Difference) Ignore() string { return ignore.Line(d.key.kind, d.key.name, d.path) }

// Describe says what differs, in a sentence that has no secrets.
func (d Difference) Describe(redactor *redact.Redactor) string {
	switch d.kind {
	case wrongCount:
		return d.describeCount()
	case wrongField:
		return d.object(d.name) + " has " + d.describeField(redactor)
	case createdTooOften:
		return d.describeHistory("created")
	default:
		return d.describeHistory("deleted")
	}
}

func (d Difference) object(name string) string {
	return d.key.kind + " " + path.Join(d.key.namespace, name)
}

func (d Difference) describeCount() string {
	var owner string
	if d.key.owner != "" {
		owner = " of " + d.key.owner
	}
	switch {
	case d.clean.most == 0 && d.count == 1:
		return d.object(d.name) + owner + " exists, and no clean run has it"
	case d.count == 0:
		return d.object(d.key.name) + owner + " does not exist, and does in every clean run"
	}
	return fmt.Sprintf("%s%s exists %s, and %s", d.object(d.key.name), owner, times(d.count), d.clean.inCleanRuns())
}

func (d Difference) describeHistory(verb string) string {
	if d.clean.most == 0 && d.count == 1 {
		return fmt.Sprintf("%s was %s, and is in no clean run", d.object(d.name), verb)
	}
	return fmt.Sprintf("%s was %s %s, and %s", d.object(d.key.name), verb, times(d.count), d.clean.inCleanRuns())
}

func (s span) inCleanRuns() string {
	switch s.most {
	case 0:
		return "in no clean run"
	case s.least:
		return times(s.most) + " in every clean run"
	}
	return fmt.Sprintf("%d to %d times in the clean runs", s.least, s.most)
}

func times(count int) string {
	if count == 1 {
		return "once"
	}
	return strconv.Itoa(count) + " times"
}

func (d Difference) describeField(redactor *redact.Redactor) string {
	switch {
	case d.got == nil:
		return "no " + d.path + ", and has in every clean run"
	case d.want == nil && d.got.isMap:
		return d.path + ", and has in no clean run"
	case d.want == nil:
		return fmt.Sprintf("%s %s, and has none in any clean run", d.path, d.got.show(redactor))
	case d.got.isMap && d.want.isMap:
		return fmt.Sprintf("%s %s, and %s in every clean run", d.path, times(len(d.got.values)), times(len(d.want.values)))
	}
	return fmt.Sprintf("%s %s, and %s in every clean run", d.path, d.got.show(redactor), d.want.show(redactor))
}

func (f *field) show(redactor *redact.Redactor) string {
	const mostValues, longestValue = 5, 120
	var shown []string
	for _, value := range f.values {
		text := []rune(redactor.Field(f.name, value))
		if len(text) > longestValue {
			text = append(text[:longestValue], '…')
		}
		shown = append(shown, quoteUnlessPlain(cmp.Or(string(text), `""`)))
	}
	if len(shown) == 1 {
		return shown[0]
	}
	return "[" + wording.Some(shown, mostValues, ", ") + "]"
}

func quoteUnlessPlain(text string) string {
	isMask := strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")")
	if isMask || !strings.ContainsAny(text, " ,\n") {
		return text
	}
	return strconv.Quote(text)
}
