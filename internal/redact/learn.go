package redact

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// shortestSearched is the length below which a value would be found by chance.
	shortestSearched = 5
	// shortestLine is the same for one line of a longer value.
	shortestLine = 8
	// A cluster can hold any amount of secrets, so what is learned from objects has limits.
	// Past them, a secret is still withheld from its own field.
	maxObjectValue, maxObjectBytes = 8 << 10, 256 << 10
)

// confidence is how sure the redactor is that a value is a secret.
type confidence int

const (
	likely confidence = iota + 1
	certain
)

// Add makes values secret. One that is short or common is not searched for.
func (r *Redactor) Add(values ...string) {
	for _, value := range values {
		r.add(value, certain)
	}
}

// AddNamed learns from a variable: its whole value if it is named like a credential, and otherwise the secrets inside the value.
func (r *Redactor) AddNamed(name, value string) {
	if IsCredentialName(name) {
		r.add(value, certain)
	} else {
		r.addParts(value, certain)
	}
}

// AddEnviron calls AddNamed for each NAME=VALUE, as [os.Environ] and --set give them.
func (r *Redactor) AddEnviron(pairs []string) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		r.AddNamed(name, value)
	}
}

// AddPrivate learns from a value in a place where secrets are usual, such as a Secret's data or a command's environment.
// The value is secret unless it, or its name, is plainly that of a setting.
func (r *Redactor) AddPrivate(name, value string) {
	r.AddNamed(name, value)
	if !isSetting(name, value) {
		r.add(value, likely)
	}
}

// Keep says that texts are names, such as a namespace's, which results must show.
// A secret that equals a name is no longer searched for, unless it is certain and does not read like a name.
func (r *Redactor) Keep(names ...string) {
	if r == nil {
		return
	}
	for _, name := range names {
		r.mu.RLock()
		isKept := r.names[name]
		r.mu.RUnlock()
		if !isKept {
			r.mu.Lock()
			r.names[strings.Clone(name)] = true
			r.mu.Unlock()
		}
	}
}

// isName needs the lock.
func (r *Redactor) isName(value string) bool {
	return r.names[value] && (r.secrets[value] != certain || isPlainWords(value))
}

// addFromObject is AddPrivate for a field of an object, within the limits.
func (r *Redactor) addFromObject(name, value string) {
	if r == nil || len(value) > maxObjectValue {
		return
	}
	switch {
	case mayNameObject(name, value):
	case isSetting(name, value):
		r.addPartsFromObject(value)
	case r.reserve(value):
		r.add(value, likely)
	}
}

// addPartsFromObject is addParts within the limits.
func (r *Redactor) addPartsFromObject(value string) {
	if r == nil || len(value) > maxObjectValue {
		return
	}
	for _, s := range findShapes(value) {
		part := value[s.start:s.end]
		name := nameBefore(value, max(s.start-1, 0))
		if !mayNameObject(value[name.start:name.end], part) && r.reserve(part) {
			r.addPart(part, likely)
		}
	}
}

// mayNameObject reports whether a field such as tlsSecret or auth more likely holds a name than a secret.
func mayNameObject(field, value string) bool {
	switch lastWord(field) {
	case "secret", "auth", "credential", "credentials", "creds":
		return isPlainWords(value)
	}
	return false
}

// AddObject learns the secrets of a manifest or another JSON document: those that [Redactor.JSON] withholds.
func (r *Redactor) AddObject(document []byte) { r.JSON(document) }

// reserve counts a new value toward the limit on what is learned from objects, and reports whether it fits.
func (r *Redactor) reserve(value string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	value = strings.TrimSpace(value)
	if r.secrets[value] != 0 || r.objectBytes+len(value) > maxObjectBytes || !isSearchable(value) {
		return false
	}
	r.objectBytes += len(value)
	return true
}

// add learns a value, and the secrets that it is made of.
func (r *Redactor) add(value string, sure confidence) {
	value = strings.TrimSpace(value)
	if r == nil || !isSearchable(value) || !r.insert(value, sure) {
		return
	}
	r.addParts(value, sure)
	if decoded, err := base64.StdEncoding.DecodeString(value); err == nil && isText(string(decoded)) {
		r.add(string(decoded), sure)
	}
	if strings.Contains(value, "\n") {
		for line := range strings.Lines(value) {
			r.addLine(strings.TrimSpace(line), sure)
		}
	}
}

// insert reports whether the value is new, or more certain than before.
func (r *Redactor) insert(value string, sure confidence) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.secrets[value]
	if before >= sure {
		return false
	}
	value = strings.Clone(value)
	r.secrets[value] = sure
	r.clean.generation.Add(1)
	if before == 0 {
		for _, f := range formsOf(value) {
			r.index.insert(f)
		}
	}
	return true
}

// addParts learns the secrets that a value's shape gives away, such as the password of a URL.
func (r *Redactor) addParts(value string, sure confidence) {
	for _, s := range findShapes(value) {
		r.addPart(value[s.start:s.end], sure)
	}
}

func (r *Redactor) addPart(part string, sure confidence) {
	r.add(part, sure)
	if unescaped, err := url.PathUnescape(part); err == nil {
		r.add(unescaped, sure)
	}
}

// keyedLine is a line of YAML, JSON or an INI file.
var keyedLine = regexp.MustCompile(`^(?:- )?"?([\w.-]{1,40})"?(?::$|: | ?= ?)\s*"?(.*?)"?,?$`)

// addLine learns one line of a value, as programs print such values line by line.
// It leaves out the lines that any file of the kind has, such as "apiVersion: v1".
func (r *Redactor) addLine(line string, sure confidence) {
	if len(line) < shortestLine || strings.HasPrefix(line, "-----") || isOrdinary(line) {
		return
	}
	match := keyedLine.FindStringSubmatch(line)
	endsBase64 := strings.HasSuffix(line, "=")
	switch {
	case match == nil || endsBase64:
		r.add(line, sure)
	case !isSetting(match[1], match[2]):
		r.add(line, sure)
		r.add(match[2], likely) // a program that reads the file prints the value without its key
	}
}

func isSearchable(value string) bool {
	return len(value) >= shortestSearched && !isCommon(value) && !isPlaceholder(value) && !strings.Contains(Mark, value)
}

func isText(text string) bool {
	isBinary := func(c rune) bool { return !unicode.IsPrint(c) && !unicode.IsSpace(c) }
	return utf8.ValidString(text) && !strings.ContainsFunc(text, isBinary)
}

// AddCommand learns the secrets among a command's arguments, such as the value of --password.
func (r *Redactor) AddCommand(arguments []string) {
	previous := ""
	for _, argument := range arguments {
		if isCredentialFlag(previous) && !strings.HasPrefix(argument, "-") {
			r.addFromObject(previous, argument)
		}
		r.addPartsFromObject(argument)
		previous = argument
	}
}
