package redact

import (
	"regexp"
	"strings"
)

// IsCredentialName reports whether a variable, a key, a flag or a header is named like a credential.
// The last word decides first: DB_PASSWORD is one, and PASSWORD_FILE and TOKEN_COUNT are not.
func IsCredentialName(name string) bool {
	rest, last := cutLastWord(name)
	switch {
	case last == "id":
		return lastWord(rest) == "secret" // Vault's
	case last == "" || isSettingWord(last):
		return false
	case last == "key":
		return isCredentialKey(name, lastWord(rest))
	case last == "pwd":
		return rest != "" || name != "PWD" // the shell's working folder
	case isCredentialWord(last):
		return true
	}
	for rest != "" {
		rest, last = cutLastWord(rest)
		if last == "auth" || isStrongWord(last) {
			return true
		}
	}
	return false
}

// cutLastWord splits off the last word of a name in any usual style, in lower case. Digits belong to no word.
func cutLastWord(name string) (rest, word string) {
	end := len(name)
	for end > 0 && !isLetter(name[end-1]) {
		end--
	}
	start := end
	for start > 0 && isLower(name[start-1]) {
		start--
	}
	if start == end {
		for start > 0 && isUpper(name[start-1]) {
			start--
		}
	} else if start > 0 && isUpper(name[start-1]) {
		start--
	}
	return name[:start], strings.ToLower(name[start:end])
}

func lastWord(name string) string {
	_, word := cutLastWord(name)
	return word
}

// isStrongWord reports whether a word marks a credential wherever it stands in a name. It allows for names such as PGPASSWORD.
func isStrongWord(word string) bool {
	return strings.HasSuffix(word, "password") || strings.HasSuffix(word, "passwd") || strings.HasSuffix(word, "passphrase") ||
		strings.HasSuffix(word, "secret") || strings.HasSuffix(word, "token") || strings.HasSuffix(word, "apikey") ||
		strings.HasSuffix(word, "credential") || strings.HasSuffix(word, "credentials")
}

// isCredentialWord reports whether a word marks a credential at the end of a name.
func isCredentialWord(word string) bool {
	switch word {
	case "pass", "pw", "pat", "pin", "creds", "auth", "authorization", "bearer", "cookie", "jwt", "dsn", "sig", "signature",
		"passwords", "pgpass", "dbpass", "sshpass", "requirepass", "masterauth", "storepass", "keypass",
		"accesskey", "secretkey", "privatekey", "dockerconfigjson", "dockercfg":
		return true
	}
	return isStrongWord(word)
}

// isCredentialKey tells API_KEY from the keys of labels, taints and maps, by the word before "key".
func isCredentialKey(name, before string) bool {
	switch before {
	case "":
		return name == "KEY"
	case "topology", "label", "annotation", "taint", "toleration", "selector", "match", "map", "merge", "sort", "group", "index",
		"partition", "shard", "routing", "cache", "primary", "foreign", "public", "pub", "object", "resource", "lock", "zone", "node":
		return false
	}
	return true
}

// isSettingWord reports whether a name that ends in the word is about a setting, even if it mentions a credential.
func isSettingWord(word string) bool {
	switch word {
	case "name", "names", "namespace", "namespaces", "ns", "prefix", "suffix", "ref", "id", "uid", "kind", "type", "class", "group",
		"file", "path", "dir", "directory", "folder", "home", "sock", "socket", "crt", "kubeconfig",
		"url", "uri", "host", "hostname", "port", "addr", "address", "endpoint", "server", "domain", "registry", "repository", "repo",
		"user", "username", "account", "database", "cluster", "context", "node", "service", "region", "zone", "provider",
		"image", "tag", "version", "branch", "commit", "revision", "selector", "label", "labels", "gates", "features",
		"count", "total", "sum", "bucket", "bytes", "min", "max", "size", "length", "limit", "rate", "qps", "burst", "replicas",
		"ttl", "timeout", "interval", "period", "duration", "seconds", "expiry", "expiration", "time", "timestamp",
		"audience", "audiences", "issuer", "scope",
		"mode", "level", "format", "method", "policy", "strategy", "profile", "enabled", "disabled", "required":
		return true
	}
	return false
}

// isSetting reports whether a named value is plainly no secret, even in a place where secrets are usual.
func isSetting(name, value string) bool {
	if IsCredentialName(name) {
		return isPlaceholder(value)
	}
	return isOrdinary(value) || isPath(value) || IsSettingName(name) && !looksRandom(value)
}

// IsSettingName reports whether a name says that its value is no secret, as LOG_LEVEL and NAMESPACE do.
func IsSettingName(name string) bool { return isSettingWord(lastWord(name)) && !IsCredentialName(name) }

func isPath(value string) bool {
	return hasAnyPrefix(value, "/", "./", "../", "bin/") && !looksRandom(value)
}

// ordinary matches a short word, a number, a duration, a quantity or a version.
var ordinary = regexp.MustCompile(`^(` +
	`[A-Za-z][a-z]{0,11}|[A-Z]{1,12}|` +
	`[-+]?([\d.]{1,9}([a-zA-Zµ]{1,2}|%)?){1,3}|` +
	`v?\d+(\.\d+)+(-[a-z]+\.?\d*)?|v\d+)$`)

// isOrdinary reports whether a value reads like a setting: an ordinary word, or a list of those or of switches such as Gate=true.
func isOrdinary(value string) bool {
	for item := range strings.SplitSeq(value, ",") {
		isSwitch := strings.HasSuffix(item, "=true") || strings.HasSuffix(item, "=false")
		if !isSwitch && !isPlaceholder(item) && !ordinary.MatchString(item) {
			return false
		}
	}
	return true
}

// isPlaceholder reports whether a value holds no secret whatever its name: it is empty, a switch or a reference to a variable.
func isPlaceholder(value string) bool {
	switch value {
	case "", "true", "false", "True", "False", "TRUE", "FALSE", "null", "nil", "<nil>", "none", "{}", "[]", "VALUE":
		return true
	}
	isReference := strings.HasPrefix(value, "$") && reference.MatchString(value)
	return isReference || strings.HasPrefix(value, "{{") || strings.HasPrefix(value, Mark[:len(Mark)-1])
}

var (
	reference = regexp.MustCompile(`^\$(\(\w+\)?|\{\w+\}?|[A-Z_]+)$`)
	// figure matches what a report prints as a number, apart from the digits of a PIN.
	figure     = regexp.MustCompile(`^(\d{1,5}|\d+000|\d+\.\d+|(\d+(\.\d+)?(ns|us|ms|s|m|h|[KMGT]i))+)$`)
	plainWords = regexp.MustCompile(`^[a-z]+(-[a-z]+)*(-\d+)?$`)
)

// isCommon reports whether results hold a value for reasons of their own.
func isCommon(value string) bool {
	switch strings.ToLower(value) {
	case "default", "kube-system", "kube-public", "kube-node-lease", "kubernetes", "plimsoll", "cluster", "local", "localhost",
		"127.0.0.1", "existing", "admin", "password", "secret", "secrets", "token", "bearer", "basic", "opaque", "value", "status",
		"passed", "failed", "error", "errors", "skipped", "inconclusive", "unknown", "enabled", "disabled", "always", "never",
		"ready", "running", "pending", "succeeded", "latency", "count", "seconds", "namespace", "debug", "example", "testing":
		return true
	}
	return figure.MatchString(value)
}

// isPlainWords reports whether a value reads like a name that a person chose, such as "postgres" or "shop-1".
func isPlainWords(value string) bool { return plainWords.MatchString(value) }

// looksRandom reports whether a value has a long run of mixed digits, capitals and small letters, as generated tokens do.
func looksRandom(value string) bool {
	const shortestRun = 16
	for run := range strings.FieldsFuncSeq(value, func(c rune) bool { return c > 'z' || !isAlphanumeric(byte(c)) }) {
		isMixed := strings.ContainsAny(run, "0123456789") && run != strings.ToLower(run) && run != strings.ToUpper(run)
		if len(run) >= shortestRun && isMixed {
			return true
		}
	}
	return false
}

func isLower(c byte) bool        { return c-'a' < 26 }
func isUpper(c byte) bool        { return c-'A' < 26 }
func isDigit(c byte) bool        { return c-'0' < 10 }
func isLetter(c byte) bool       { return isLower(c | 0x20) }
func isAlphanumeric(c byte) bool { return isLetter(c) || isDigit(c) }
func isWordByte(c byte) bool     { return isAlphanumeric(c) || c == '-' || c == '_' }
func isNameByte(c byte) bool     { return isWordByte(c) || c == '.' }
func isBase64Byte(c byte) bool   { return isWordByte(c) || c == '+' || c == '/' }

// skip returns the first position from at on whose byte is not accepted.
func skip(text string, at int, accept func(byte) bool) int {
	for at < len(text) && accept(text[at]) {
		at++
	}
	return at
}

// skipBack returns where the run of accepted bytes that ends before at begins.
func skipBack(text string, at int, accept func(byte) bool) int {
	for at > 0 && accept(text[at-1]) {
		at--
	}
	return at
}

// isFigureOf reports whether a value is a count or a time under a name that only mentions a credential, such as TOKEN_WORKERS.
func isFigureOf(name, value string) bool {
	last := lastWord(name)
	endsInCredential := last == "key" || last == "pwd" || isCredentialWord(last) && !strings.EqualFold(name, "pass")
	return !endsInCredential && figure.MatchString(value)
}
