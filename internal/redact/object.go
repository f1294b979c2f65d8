package redact

import (
	"encoding/base64"
	"regexp"
	"strings"
)

// position is where a string stands in an object. JSON and protobuf share the rules that depend on it.
type position struct {
	// parent is the key of the map or the list of maps that holds the string, and key is the string's own.
	parent, key string
	// entryName is the name beside a value, as in an entry of a pod's env.
	entryName string
	// previous is the item before the string in a list, which may be a flag.
	previous string
	// inSecret is set in the data of a Secret.
	inSecret bool
	// aboutSecret is set in a map whose kind is Secret. That may be a measurement's params, with a rule about the data.
	aboutSecret bool
}

// inObject returns a string of an object as it may be shown. It learns the secrets that their position gives away.
func (r *Redactor) inObject(at position, value string) string {
	switch {
	case value == "":
		return value
	case at.inSecret:
		return r.secretData(at, value)
	case at.parent == "metadata" && (at.key == "name" || at.key == "namespace"):
		return r.objectName(value, at.key == "namespace")
	case isLabelSet(at.parent):
		return r.Text(value)
	case r.isCredential(at.nameOf(value), value):
		r.addFromObject(at.nameOf(value), value)
		return Mark
	case strings.HasPrefix(value, `{"`):
		return string(r.JSON([]byte(value))) // such as the annotation in which kubectl keeps a manifest
	case at.aboutSecret && readsData.MatchString(value):
		return r.Text(r.withoutLiterals(value))
	}
	return r.freeText(at, value)
}

// isLabelSet reports whether a key is that of labels, whose keys say nothing of secrets: anybody who can list can select by them.
func isLabelSet(key string) bool {
	return key == "labels" || key == "matchLabels" || key == "selector" || key == "nodeSelector"
}

// nameOf returns what a string is called: the name in its entry, the flag before it, or else its key.
func (at position) nameOf(value string) string {
	switch {
	case at.entryName != "":
		return at.entryName
	case isCredentialFlag(at.previous) && value[0] != '-':
		return at.previous
	}
	return at.key
}

// freeText handles a string whose name does not make it a secret.
func (r *Redactor) freeText(at position, value string) string {
	redacted := r.Text(value)
	switch {
	case redacted != value:
		r.addPartsFromObject(value)
	case at.parent == "env" && at.entryName != "" && looksLikePassword(at.entryName, value):
		return Mark
	}
	return redacted
}

func (r *Redactor) secretData(at position, value string) string {
	if isPlaceholder(value) {
		return value
	}
	r.addSecretData(at.key, value)
	// A plain word such as "postgres" decodes too. To learn those bytes would withhold the word, as their encoding.
	if at.parent == "data" && isEncoded(value) {
		decoded, _ := base64.StdEncoding.DecodeString(value) // isEncoded has decoded it
		r.addSecretData(at.key, string(decoded))
	}
	return Mark
}

// addSecretData learns one value of a Secret. There, even a plain word is a password if it is long enough.
func (r *Redactor) addSecretData(key, value string) {
	isLongWord := len(value) >= shortestInsideWord && skip(value, 0, isLetter) == len(value)
	if isLongWord && !IsSettingName(key) {
		key = "password"
	}
	r.addFromObject(key, value)
}

var (
	readsData = regexp.MustCompile(`bject\.\??(data|stringData)\b`)
	// literal matches a string in a CEL expression, with the bracket before it if it is a key.
	literal = regexp.MustCompile(`[\w?]\[\??["'][^"']*["']|["'][^"']*["'] in |"[^"]*"|'[^']*'`)
)

// withoutLiterals withholds the strings with which an expression compares a Secret's data. It leaves the keys.
func (r *Redactor) withoutLiterals(expression string) string {
	return literal.ReplaceAllStringFunc(expression, func(match string) string {
		isKey := !isQuoteByte(match[0]) || strings.HasSuffix(match, " in ")
		if isKey || isPlaceholder(unquoted(match)) {
			return match
		}
		r.addFromObject("", unquoted(match))
		return match[:1] + Mark + match[:1]
	})
}

// objectName keeps a name that only happens to equal a secret, as "postgres" often does.
// It passes over numbered names that equal none, as a cluster has too many of those to remember.
func (r *Redactor) objectName(name string, isNamespace bool) string {
	isChosen := isNamespace || !strings.ContainsAny(name, "0123456789")
	if !isChosen && r.Text(name) == name {
		return name
	}
	r.Keep(name)
	return r.Text(name)
}

// looksLikePassword judges an environment variable whose name says nothing:
// it has a word that mixes letters and digits, which settings seldom do.
func looksLikePassword(name, value string) bool {
	const shortestWord = 7
	for word := range strings.FieldsFuncSeq(value, func(c rune) bool { return strings.ContainsRune(" \n-_./:,=", c) }) {
		isMixed := strings.ContainsAny(word, "0123456789") && strings.ToLower(word) != strings.ToUpper(word)
		if len(word) >= shortestWord && isMixed {
			return !isSetting(name, value)
		}
	}
	return false
}
