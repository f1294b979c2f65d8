package redact

import (
	"slices"
	"strings"
)

const (
	filterBits = 18
	prefixMask = 1<<(8*shortestSearched) - 1
)

// index finds any number of texts in one pass, and takes new ones at any time.
// A text's prefix is its first shortestSearched bytes, as a number.
type index struct {
	// filter has a bit for the hash of each prefix, which rules out nearly every position of a text.
	filter *[1 << filterBits / 64]uint64
	// lengths has the lengths of the forms that share a prefix.
	lengths map[uint64][]int
	forms   map[string]form
}

func hashOf(prefix uint64) uint64 { return prefix * 0x9e3779b97f4a7c15 >> (64 - filterBits) }

func (x *index) insert(f form) {
	if x.filter == nil {
		*x = index{filter: new([1 << filterBits / 64]uint64), lengths: map[uint64][]int{}, forms: map[string]form{}}
	}
	if other, known := x.forms[f.text]; known && (f.opening || !other.opening) || len(f.text) < shortestSearched {
		return
	}
	x.forms[f.text] = f
	var prefix uint64
	for i := range shortestSearched {
		prefix = prefix<<8 | uint64(f.text[i])
	}
	hash := hashOf(prefix)
	x.filter[hash/64] |= 1 << (hash % 64)
	if !slices.Contains(x.lengths[prefix], len(f.text)) {
		x.lengths[prefix] = append(x.lengths[prefix], len(f.text))
	}
}

// findValues appends the places of the known secrets in text. It needs the lock.
func (r *Redactor) findValues(text string, spans []span) []span {
	filter := r.index.filter
	if filter == nil {
		return spans
	}
	var prefix uint64
	for i := range len(text) {
		prefix = (prefix<<8 | uint64(text[i])) & prefixMask
		hash := hashOf(prefix)
		if filter[hash/64]&(1<<(hash%64)) != 0 && i+1 >= shortestSearched {
			spans = r.matchAt(text, i+1-shortestSearched, prefix, spans)
		}
	}
	return spans
}

func (r *Redactor) matchAt(text string, start int, prefix uint64, spans []span) []span {
	for _, length := range r.index.lengths[prefix] {
		found := span{start, start + length}
		if found.end > len(text) {
			continue
		}
		f, known := r.index.forms[text[found.start:found.end]]
		if !known || r.isName(f.secret) || f.wholeWord && !isWholeWord(text, found) {
			continue
		}
		if f.base64 {
			if n := len(spans); n > 0 && spans[n-1].start <= found.start && found.end <= spans[n-1].end {
				continue // another piece of the same run
			}
			found = wholeBase64(text, found)
		}
		for f.opening && found.end < min(len(text), start+len(f.secret)) && text[found.end] == f.secret[found.end-start] {
			found.end++
		}
		spans = append(spans, found)
	}
	return spans
}

func wholeBase64(text string, part span) span {
	start := skipBack(text, part.start, isBase64Byte)
	if start < part.start && start > 0 && text[start-1] == '\\' {
		start++ // the letter of an escape
	}
	end := skip(text, part.end, isBase64Byte)
	return span{start, skip(text, end, func(c byte) bool { return c == '=' })}
}

// isWholeWord reports whether a span is no part of a longer name or number.
func isWholeWord(text string, s span) bool {
	before, after := text[:s.start], text[s.end:]
	if isDigit(text[s.start]) && strings.HasSuffix(before, ".") {
		return false
	}
	if len(after) > 1 && after[0] == '.' && isDigit(after[1]) && isDigit(text[s.end-1]) {
		return false
	}
	return startsWord(before) && (after == "" || !isWordByte(after[0]))
}

// startsWord reports whether a word can begin after a text, which may end in an escape such as \n or %20, or in a flag such as -p.
func startsWord(before string) bool {
	n := len(before)
	switch {
	case n == 0 || !isWordByte(before[n-1]):
		return true
	case n >= 2 && before[n-2] == '\\', n >= 3 && before[n-3] == '%':
		return true
	}
	return before == "-p" || strings.HasSuffix(before, " -p")
}
