package redact

import (
	"encoding/base64"
	"regexp"
	"strings"
)

// This file finds secrets in YAML and JSON that a program prints over several lines, as kubectl and helm do.

func isSpace(c byte) bool { return isBlank(c) || c == '\r' || c == '\n' }

func lineStart(text string, at int) int { return strings.LastIndexByte(text[:at], '\n') + 1 }

func lineEnd(text string, at int) int {
	return skip(text, at, func(c byte) bool { return c != '\r' && c != '\n' })
}

// blockUnder returns the lines after a position that are indented further than its line's key, without the space around them.
func blockUnder(text string, at int) span {
	line := lineStart(text, at)
	indent := skip(text, line, func(c byte) bool { return isBlank(c) || c == '-' }) - line
	end := lineEnd(text, at)
	start := skip(text, end, isSpace)
	for next := start; next < len(text) && next-lineStart(text, next) > indent; next = skip(text, end, isSpace) {
		end = lineEnd(text, next)
	}
	return span{min(start, end), end}
}

// startsBlockScalar reports whether a line ends, from a position on, with YAML's sign for a text on the lines below.
func startsBlockScalar(text string, at int) bool {
	if !hasAnyPrefix(text[at:], "|", ">") {
		return false
	}
	return skip(text, at+1, func(c byte) bool { return c == '-' || c == '+' || isDigit(c) }) == lineEnd(text, at)
}

// appendSecretData appends the values of a Secret, if the colon at a position follows the key of its data.
// A Secret's kind may come long before or after that key. So under "data", which ConfigMaps have too, only base64 counts.
func appendSecretData(spans []span, text string, at int) []span {
	if !strings.HasSuffix(text[:skipBack(text, at, isQuoteByte)], "ata") {
		return spans
	}
	place := nameBefore(text, at)
	key := text[place.start:place.end]
	if key != "data" && key != "stringData" {
		return spans
	}
	for _, value := range mapValues(text, skip(text, at+1, isBlank)) {
		held := text[value.start:value.end]
		if !isPlaceholder(held) && (key == "stringData" || isEncoded(held)) {
			spans = append(spans, value)
		}
	}
	return spans
}

// isEncoded tells base64 from a word that happens to decode.
func isEncoded(value string) bool {
	decoded, err := base64.StdEncoding.DecodeString(value)
	if err != nil {
		return false
	}
	alphanumeric := strings.NewReplacer("+", "", "/", "").Replace(value)
	return strings.HasSuffix(value, "=") || isText(string(decoded)) || looksRandom(alphanumeric)
}

// mapValues returns the values of the map that begins at a position, in braces or on the lines below.
func mapValues(text string, at int) []span {
	if strings.HasPrefix(text[at:], "{") {
		return valuesInBraces(text, at+1)
	}
	if at != lineEnd(text, at) {
		return nil
	}
	var values []span
	block := blockUnder(text, at)
	for entry := block.start; entry < block.end; {
		end := max(lineEnd(text, entry), blockUnder(text, entry).end)
		if colon := strings.IndexByte(text[entry:end], ':'); colon >= 0 {
			values = append(values, entryValue(text, span{skip(text[:end], entry+colon+1, isSpace), end}))
		}
		entry = skip(text, end, isSpace)
	}
	return values
}

// entryValue returns the value in what follows the key of a YAML entry.
func entryValue(text string, rest span) span {
	switch {
	case rest.empty():
	case startsBlockScalar(text, rest.start):
		return blockUnder(text, rest.start)
	case rest.end-rest.start > 1 && isQuoteByte(text[rest.start]) && text[rest.start] == text[rest.end-1]:
		return span{rest.start + 1, rest.end - 1}
	}
	return rest
}

// valuesInBraces returns the values of a JSON object, up to the first that is no string.
func valuesInBraces(text string, at int) []span {
	var values []span
	for {
		at = skip(text, at, func(c byte) bool { return isSpace(c) || isQuoteByte(c) || isNameByte(c) || c == ',' })
		if !strings.HasPrefix(text[at:], ":") {
			return values
		}
		value, quoted := valueAt(text, skip(text, at+1, isBlank))
		if !quoted {
			return values
		}
		values = append(values, value)
		at = max(at+1, value.end)
	}
}

// afterFlagLine handles a list of arguments with one to a line. The position is that of a line break.
func afterFlagLine(text string, at int) span {
	flag := nameBefore(text, at)
	if !isCredentialFlag(text[flag.start:flag.end]) || !fillsLine(text, flag) {
		return span{}
	}
	indent := text[lineStart(text, flag.start):flag.start]
	if !strings.HasPrefix(text[at+1:], indent) || indent == "" {
		return span{}
	}
	start := at + 1 + len(indent)
	value := entryValue(text, span{start, lineEnd(text, start)})
	if value.empty() || text[value.start] == '-' || isBlank(text[value.start]) {
		return span{}
	}
	return value
}

// blockHeader matches a line that ends with a key whose value is on the lines below.
var blockHeader = regexp.MustCompile(`([\w.-]+)"?: *(\{|[|>][-+\d]*)?\r?\n$`)

// beforeOpenBlock returns the length of the lines that come before a block which may hold secrets, and whose end has not arrived.
func beforeOpenBlock(lines string) int {
	at := 0
	for line := range strings.Lines(lines) {
		if opensSecretBlock(line) {
			end := max(lineEnd(lines, at), blockUnder(lines, at).end)
			if skip(lines, end, isSpace) == len(lines) {
				return at
			}
		}
		at += len(line)
	}
	return len(lines)
}

func opensSecretBlock(line string) bool {
	// Few lines end as a header does, and the regular expression is slow.
	last := line[strings.LastIndexByte(line, ' ')+1:]
	if !hasAnyPrefix(last, "{", "|", ">") && !strings.Contains(last, "ata:") {
		return false
	}
	match := blockHeader.FindStringSubmatch(line)
	if match == nil {
		return false
	}
	key, isScalar := match[1], hasAnyPrefix(match[2], "|", ">")
	return key == "data" || key == "stringData" || isScalar && (key == "value" || IsCredentialName(key))
}
