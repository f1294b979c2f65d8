package redact

import (
	"regexp"
	"strings"
)

// This file finds the value of a credential in a text that names it: password=x, "token": "x", --api-key x and the like.

// longestName bounds how far back a name is looked for.
const longestName = 128

func isQuoteByte(c byte) bool { return c == '"' || c == '\'' || c == '\\' }
func isBlank(c byte) bool     { return c == ' ' || c == '\t' }

// nameBefore returns the place of the name that ends at a position, or before a closing quote there.
func nameBefore(text string, at int) span {
	from := max(at-longestName, 0)
	window := text[from:at]
	end := skipBack(window, len(window), isQuoteByte)
	return span{from + skipBack(window, end, isNameByte), from + end}
}

// afterEquals handles variables, flags, queries of URLs and connection strings.
func afterEquals(text string, at int) span {
	name := nameBefore(text, skipBack(text, at, isBlank))
	start := at + 1
	if strings.HasSuffix(text[:at], " ") {
		start = skip(text, start, isBlank)
	}
	isComparison := hasAnyPrefix(text[at+1:], "=", "~")
	isQueryKey := text[name.start:name.end] == "key" && name.start > 0 && strings.IndexByte("?&", text[name.start-1]) >= 0
	if isComparison || !isQueryKey && !IsCredentialName(text[name.start:name.end]) {
		return span{}
	}
	value, _ := valueAt(text, start)
	if isFigureOf(text[name.start:name.end], text[value.start:value.end]) {
		return span{}
	}
	return value
}

// afterColon handles JSON, YAML, headers, and structs and maps as Go prints them.
func afterColon(text string, at int) span {
	place := nameBefore(text, at)
	name := text[place.start:place.end]
	isEntry := (name == "value" || name == "Value") && followsCredentialName(text[:place.start])
	if !isEntry && !IsCredentialName(name) {
		return span{}
	}
	start := skip(text, at+1, isBlank)
	if startsBlockScalar(text, start) {
		return blockUnder(text, start)
	}
	if strings.HasPrefix(text[start:], "[") {
		start++ // a header has a list of values
	}
	value, quoted := valueAt(text, start)
	switch {
	case value.empty() || quoted || isEntry:
		return value
	case lastWord(name) == "cookie":
		return span{value.start, skip(text, value.start, func(c byte) bool { return c >= ' ' && !isQuoteByte(c) })}
	case start == at+1 && !startsMapEntry(text, place), isProse(text, place, value):
		return span{}
	}
	return value
}

// startsMapEntry tells map[token:abc] from an image's tag, a port, or a name such as system:auth:reader.
func startsMapEntry(text string, name span) bool {
	return name.start > 0 && strings.IndexByte(" [{", text[name.start-1]) >= 0
}

// isProse tells a message such as "invalid token: expired" from a line of YAML or a header.
func isProse(text string, name, value span) bool {
	key, word := text[name.start:name.end], strings.TrimRight(text[value.start:value.end], ".:")
	if strings.EqualFold(key, "pass") || isFigureOf(key, word) {
		return true // a test's verdict, or a count
	}
	isPlain := isOrdinary(word) || isPath(word) || mayNameObject(key, word[strings.IndexByte(word, '/')+1:])
	hasScheme := isScheme(lastWord(text[name.end:value.start]))
	return isPlain && !hasScheme && !fillsLine(text, span{name.start, value.end})
}

// fillsLine reports whether a span has its line to itself, but for an indent.
func fillsLine(text string, s span) bool {
	indent := skipBack(text, s.start, func(c byte) bool { return isBlank(c) || c == '-' })
	startsLine := indent == 0 || text[indent-1] == '\n'
	endsLine := s.end == len(text) || text[s.end] == '\n' || text[s.end] == '\r'
	return startsLine && endsLine
}

// entryName matches the first half of an entry of a pod's env, in JSON, YAML or Go's syntax.
var entryName = regexp.MustCompile(`\b[Nn]ame[\\"]*: ?[\\"']*([\w.-]+)(?:\\n|[\\"',\s])*$`)

// followsCredentialName reports whether a text ends with `name: NAME`, where NAME is a credential's.
func followsCredentialName(before string) bool {
	match := entryName.FindStringSubmatch(before[max(len(before)-2*longestName, 0):])
	return match != nil && IsCredentialName(match[1])
}

// afterSpace handles a flag whose value is the next word, and a token after its scheme.
func afterSpace(text string, at int) span {
	place := nameBefore(text, at)
	name := text[place.start:place.end]
	switch {
	case isCredentialFlag(name):
		value, quoted := valueAt(text, at+1)
		if quoted || !value.empty() && !hasAnyPrefix(text[value.start:], "-", "(") && !isOrdinary(text[value.start:value.end]) {
			return value
		}
	case strings.HasPrefix(text[at:], " '") && endsInSQLPassword(text[:at]):
		value, _ := valueAt(text, at+1)
		return value
	case name == "Bearer" || name == "bearer" || name == "Basic":
		return afterScheme(text, at)
	case name == "-u" || name == "--user":
		value, _ := valueAt(text, at+1)
		user, password, _ := strings.Cut(text[value.start:value.end], ":")
		if !isOrdinary(password) {
			return span{value.start + len(user) + 1, value.end}
		}
	case hasAnyPrefix(text[at:], " -p", " -a"):
		return afterShortFlag(text, at)
	}
	return span{}
}

// afterScheme returns the token after a word such as "Bearer", unless the words are prose.
func afterScheme(text string, at int) span {
	const shortestToken = 8
	value, _ := valueAt(text, at+1)
	token := strings.TrimRight(text[value.start:value.end], ".:")
	if len(token) < shortestToken || strings.Trim(token, "abcdefghijklmnopqrstuvwxyz") == "" || isOrdinary(token) {
		return span{}
	}
	return value
}

func endsInSQLPassword(text string) bool {
	end := strings.ToUpper(text[max(len(text)-len(" IDENTIFIED BY"), 0):])
	return end == " IDENTIFIED BY" || strings.HasSuffix(end, " PASSWORD")
}

// shortPasswordFlag matches a well-known client's command line, up to the flag of one letter that gives it a password.
// MySQL's clients take the password with no space before it.
var shortPasswordFlag = regexp.MustCompile(`\b(?:(?:mysql|mariadb)[\w-]*(?: [^;|&\n]*)? -p|` +
	`(?:(?:redis|valkey)-cli(?: [^;|&\n]*)? -a|(?:mongo\w*|(?:docker|podman|registry) login)(?: [^;|&\n]*)? -p|sshpass -p) ?)$`)

// afterShortFlag handles the flag that follows the space at a position, as in mysql -pPASSWORD.
func afterShortFlag(text string, at int) span {
	start := at + len(" -p")
	if strings.HasPrefix(text[start:], " ") {
		start++
	}
	if !shortPasswordFlag.MatchString(text[max(at-longestName, 0):start]) {
		return span{}
	}
	value, _ := valueAt(text, start)
	return value
}

// inElement handles XML: <password>x</password>. The position is that of the first tag's end.
func inElement(text string, at int) span {
	name := nameBefore(text, at)
	if !strings.HasSuffix(text[:name.start], "<") || !IsCredentialName(text[name.start:name.end]) {
		return span{}
	}
	end := skip(text, at+1, func(c byte) bool { return c != '<' && c != '\n' })
	if !strings.HasPrefix(text[end:], "</"+text[name.start:name.end]) {
		return span{}
	}
	return span{at + 1, end}
}

// afterQuotedFlag handles a list of arguments as JSON or Go prints it: "--password", "x".
func afterQuotedFlag(text string, at int) span {
	if at == 0 || text[at-1] != '"' {
		return span{}
	}
	name := nameBefore(text, at)
	if !isCredentialFlag(text[name.start:name.end]) {
		return span{}
	}
	value, quoted := valueAt(text, skip(text, at+1, isSpace))
	if !quoted || value.empty() || text[value.start] == '-' {
		return span{}
	}
	return value
}

func isCredentialFlag(word string) bool {
	return strings.HasPrefix(word, "-") && !strings.ContainsAny(word, "= ") && IsCredentialName(word)
}

func isScheme(word string) bool {
	switch strings.ToLower(word) {
	case "bearer", "basic", "token", "digest", "negotiate", "apikey":
		return true
	}
	return false
}

// valueAt returns the value that begins at a position, without its quotes or a scheme such as "Bearer".
func valueAt(text string, at int) (value span, quoted bool) {
	// Quotes are escaped if the text is itself inside a string.
	opening := skip(text, at, func(c byte) bool { return c == '\\' })
	if opening < len(text) && (text[opening] == '"' || text[opening] == '\'') {
		return quotedValue(text, opening+1, text[opening], opening-at), true
	}
	if word := skip(text, at, isLetter); isScheme(text[at:word]) && strings.HasPrefix(text[word:], " ") {
		at = word + 1
	}
	if at < len(text) && strings.IndexByte("{[|>", text[at]) >= 0 {
		return span{}, false // a nested value, whose own names decide
	}
	end := skip(text, at, func(c byte) bool { return c > ' ' && !isQuoteByte(c) && c != '&' && c != ';' && c != ',' })
	if hasAnyPrefix(text[at:end], Mark[:len(Mark)-1], "$(", "${") {
		return span{}, false
	}
	return span{at, at + len(strings.TrimRight(text[at:end], ")]}:"))}, false
}

// quotedValue returns the text up to the closing quote, which has as many backslashes as the opening one, or else to the line's end.
func quotedValue(text string, start int, quote byte, backslashes int) span {
	if start == len(text) || strings.IndexByte(",]} \n", text[start]) >= 0 {
		return span{} // the quote closes a string that ends with the name
	}
	end := start
	for ; end < len(text) && text[end] != '\n'; end++ {
		if text[end] != quote {
			continue
		}
		before := end - max(skipBack(text, end, func(c byte) bool { return c == '\\' }), start)
		if before%(2*backslashes+2) == backslashes {
			return span{start, end - backslashes}
		}
	}
	return span{start, end}
}
