// Package redact keeps secrets out of all that a run prints or writes.
//
// A [Redactor] finds a secret in three ways:
//
//   - By value. It is told the run's secrets, and finds them in the encodings in which they travel.
//   - By field. The value of a key, a variable, a flag or a header that is named like a credential is a secret.
//   - By shape. So are a password in a URL, a private key, a JWT and a token with a well-known prefix.
//
// A short or common value, such as "true" or "default", is withheld only by field,
// because to search for it would damage verdicts, names and figures.
package redact

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync"
)

// Mark stands in place of a secret.
const Mark = "(withheld)"

// Redactor holds the secrets of one run. It is safe for concurrent use.
// A nil Redactor learns nothing, and redacts by field and by shape alone.
type Redactor struct {
	mu sync.RWMutex
	// secrets are the values that were added, each with the highest confidence given.
	secrets map[string]confidence
	// names are the values that were given to Keep.
	names map[string]bool
	index index
	// objectBytes is the size of what was learned from objects.
	objectBytes int
	// messages has the layout of each protobuf type that has been redacted, by its reflect.Type.
	messages sync.Map
	clean    cleanCache
}

// New returns a redactor that knows no values yet.
func New() *Redactor {
	return &Redactor{secrets: map[string]confidence{}, names: map[string]bool{}, clean: cleanCache{seed: maphash.MakeSeed()}}
}

// span is the place of a secret in a text. The zero span is no secret.
type span struct{ start, end int }

func (s span) empty() bool { return s.end <= s.start }

// Text returns text with [Mark] in place of each secret. Call it before a text is cut short.
func (r *Redactor) Text(text string) string {
	return replace(text, r.find(text))
}

// find returns the places of the secrets in text, in order and with no overlap.
func (r *Redactor) find(text string) []span {
	if len(text) < shortestSearched {
		return nil
	}
	spans := findShapes(text)
	if r != nil {
		r.mu.RLock()
		spans = slices.DeleteFunc(spans, func(s span) bool { return r.isName(text[s.start:s.end]) })
		spans = r.findValues(text, spans)
		r.mu.RUnlock()
	}
	return merge(spans)
}

func merge(spans []span) []span {
	if len(spans) < 2 {
		return spans
	}
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	merged := spans[:1]
	for _, next := range spans[1:] {
		last := &merged[len(merged)-1]
		if next.start <= last.end {
			last.end = max(last.end, next.end)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

func replace(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	var out strings.Builder
	done := 0
	for _, s := range spans {
		out.WriteString(text[done:s.start])
		out.WriteString(Mark)
		done = s.end
	}
	out.WriteString(text[done:])
	return out.String()
}

// Field returns the value of a named field as it may be shown: [Mark] if the name is a credential's, and otherwise as Text does.
func (r *Redactor) Field(name, value string) string {
	if r.isCredential(name, value) {
		return Mark
	}
	return r.Text(value)
}

// isCredential reports whether a field's name makes its value a secret.
func (r *Redactor) isCredential(name, value string) bool {
	if !IsCredentialName(name) || isPlaceholder(value) || isFigureOf(name, value) {
		return false
	}
	if r == nil {
		return true
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	// A field named "secret" often holds the name of a Secret.
	return !r.isName(value) || lastWord(name) != "secret"
}

// Setting returns a variable's value for a report: the whole value, or [Mark] if any part of it is secret.
func (r *Redactor) Setting(name, value string) string {
	if r.Field(name, value) != value {
		return Mark
	}
	return value
}

// Error returns an error with a redacted message. [errors.Is] and [errors.As] still see err.
func (r *Redactor) Error(err error) error {
	if err == nil {
		return nil
	}
	message := err.Error()
	redacted := r.Text(message)
	if redacted == message {
		return err
	}
	return &redactedError{message: redacted, cause: err}
}

type redactedError struct {
	message string
	cause   error
}

func (e *redactedError) Error() string { return e.message }
func (e *redactedError) Unwrap() error { return e.cause }

// Address returns a URL without its user, password, query and fragment.
// Unlike Text, it gives a URL that still parses.
func Address(url string) string {
	if end := strings.IndexAny(url, "?#"); end >= 0 {
		url = url[:end]
	}
	scheme, rest, found := strings.Cut(url, "://")
	if !found {
		return url
	}
	authority, _, _ := strings.Cut(rest, "/")
	return scheme + "://" + rest[strings.LastIndexByte(authority, '@')+1:]
}
