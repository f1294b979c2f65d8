package redact

import (
	"encoding/json"
	"strings"
)

// JSON redacts the strings of a JSON document, and keeps its layout. It returns data itself if nothing is secret.
// Beside what Field finds, it withholds the data of a Secret, the value of an env entry that is a credential,
// and the argument after a flag that is named like one. It learns those values, so that Text finds them from then on.
// Data that is not JSON is redacted as text.
func (r *Redactor) JSON(data []byte) []byte {
	text := string(data)
	parser := jsonParser{text: text, values: make([]jsonValue, 0, len(text)/16)}
	if !parser.parse() {
		return []byte(r.Text(text))
	}
	editor := jsonEditor{redactor: r, text: text, values: parser.values}
	editor.visit(0, position{})
	if editor.out == nil {
		return data
	}
	return append(editor.out, text[editor.done:]...)
}

// jsonValue is the place of a value or a key. The values inside an object or an array follow it in the parser's list.
type jsonValue struct {
	span
	// next is the index of the first value that is not inside this one.
	next int
}

// jsonParser lists the places of a document's values, which encoding/json does not give.
// It checks only that strings end and that brackets are balanced.
type jsonParser struct {
	text   string
	values []jsonValue
}

func (p *jsonParser) parse() bool {
	const maxDepth = 1000
	var open []int
	for at := 0; at < len(p.text) && len(open) < maxDepth; {
		end := at + 1
		switch p.text[at] {
		case ' ', '\t', '\r', '\n', ',', ':':
		case '{', '[':
			open = append(open, len(p.values))
			p.add(at, end)
		case '}', ']':
			if len(open) == 0 {
				return false
			}
			closed := &p.values[open[len(open)-1]]
			closed.end, closed.next = end, len(p.values)
			open = open[:len(open)-1]
		default:
			end = p.endOfScalar(at)
			if end < 0 {
				return false
			}
			p.add(at, end)
		}
		at = end
	}
	return len(open) == 0 && len(p.values) > 0 && p.values[0].next == len(p.values)
}

func (p *jsonParser) add(start, end int) {
	p.values = append(p.values, jsonValue{span{start, end}, len(p.values) + 1})
}

// endOfScalar returns -1 if no string, number or literal begins at the position.
func (p *jsonParser) endOfScalar(at int) int {
	if p.text[at] != '"' {
		end := skip(p.text, at, func(c byte) bool { return isNameByte(c) || c == '+' })
		word := p.text[at:end]
		if word == "true" || word == "false" || word == "null" || word != "" && (isDigit(word[0]) || word[0] == '-') {
			return end
		}
		return -1
	}
	for end := at + 1; ; end++ {
		quote := strings.IndexByte(p.text[end:], '"')
		if quote < 0 {
			return -1
		}
		end += quote
		backslashes := end - skipBack(p.text, end, func(c byte) bool { return c == '\\' })
		if backslashes%2 == 0 {
			return end + 1
		}
	}
}

// jsonEditor copies a document to out, from its first change on.
type jsonEditor struct {
	redactor *Redactor
	text     string
	values   []jsonValue
	out      []byte
	// done is how much of the text has been copied or replaced.
	done int
}

func (e *jsonEditor) visit(i int, at position) {
	raw := e.text[e.values[i].start:e.values[i].end]
	switch raw[0] {
	case '{':
		if at.inSecret || at.aboutSecret {
			e.visitObject(i, at)
			return
		}
		e.redactor.unlessClean(at.key, raw, func() bool {
			before := e.done
			e.visitObject(i, at)
			return e.done != before
		})
	case '[':
		for item := i + 1; item < e.values[i].next; item = e.values[item].next {
			e.visit(item, at)
			at.previous = e.stringAt(item)
		}
	case '"':
		value := e.stringAt(i)
		e.set(i, value, e.redactor.inObject(at, value))
	default:
		// A password may be all digits. Any other number is a figure.
		isLongNumber := len(raw) > shortestSearched && skip(raw, 0, isDigit) == len(raw)
		if at.inSecret || isLongNumber && (isCredentialWord(lastWord(at.key)) || IsCredentialName(at.entryName)) {
			e.set(i, raw, e.redactor.inObject(at, raw))
		}
	}
}

func (e *jsonEditor) visitObject(i int, outer position) {
	end := e.values[i].next
	isSecret := e.member(i, "kind") == "Secret"
	for key := i + 1; key+1 < end; key = e.values[key+1].next {
		name := e.stringAt(key)
		e.set(key, name, e.redactor.Text(name))
		at := position{parent: outer.key, key: name, inSecret: outer.inSecret, aboutSecret: outer.aboutSecret || isSecret}
		switch name {
		case "value":
			at.entryName = e.member(i, "name")
		case "data", "stringData":
			at.inSecret = at.inSecret || isSecret
		}
		e.visit(key+1, at)
	}
}

// member returns the string that an object has under a key, or nothing.
func (e *jsonEditor) member(object int, name string) string {
	for key := object + 1; key+1 < e.values[object].next; key = e.values[key+1].next {
		if e.stringAt(key) == name {
			return e.stringAt(key + 1)
		}
	}
	return ""
}

// stringAt decodes a value, or returns nothing if it is no string.
func (e *jsonEditor) stringAt(i int) string {
	raw := e.text[e.values[i].start:e.values[i].end]
	if raw[0] != '"' {
		return ""
	}
	if !strings.Contains(raw, `\`) {
		return unquoted(raw)
	}
	var decoded string
	if json.Unmarshal([]byte(raw), &decoded) != nil {
		return unquoted(raw)
	}
	return decoded
}

func (e *jsonEditor) set(i int, before, after string) {
	if after == before {
		return
	}
	e.out = append(e.out, e.text[e.done:e.values[i].start]...)
	e.out = append(e.out, quoteJSON(after, false)...)
	e.done = e.values[i].end
}
