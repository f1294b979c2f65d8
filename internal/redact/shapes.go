package redact

import (
	"encoding/base64"
	"regexp"
	"strings"
)

// findShapes returns the places in text that hold a secret by their look. They may overlap.
// It is written by hand because it reads all that is recorded, for which regular expressions are too slow.
func findShapes(text string) []span {
	var spans []span
	for i := 0; i < len(text); {
		var found span
		next := i + 1
		if isAlphanumeric(text[i]) {
			found = tokenAt(text, i)
			isEscape := i > 0 && text[i-1] == '\\' // a word can follow an escape such as \n
			for !isEscape && next < len(text) && isAlphanumeric(text[next]) {
				next++
			}
		} else {
			found = shapeAt(text, i)
		}
		if text[i] == ':' {
			spans = appendSecretData(spans, text, i)
		}
		if !found.empty() && !isPlaceholder(text[found.start:found.end]) {
			spans = append(spans, found)
			next = max(next, found.end)
		}
		i = next
	}
	return spans
}

// shapeAt returns the secret that a punctuation mark or a space gives away, if any.
func shapeAt(text string, at int) span {
	switch text[at] {
	case '=':
		return afterEquals(text, at)
	case ':':
		if strings.HasPrefix(text[at:], "://") {
			return inURL(text, at+len("://"))
		}
		return afterColon(text, at)
	case ' ':
		return afterSpace(text, at)
	case ',':
		return afterQuotedFlag(text, at)
	case '\n':
		return afterFlagLine(text, at)
	case '>':
		return inElement(text, at)
	case '@':
		return beforeMySQLAddress(text, at)
	case '-':
		return privateKeyAt(text, at)
	}
	return span{}
}

// tokenAt returns the token with a well-known prefix that begins at a position, if any.
func tokenAt(text string, at int) span {
	const shortestPrefix = 4
	if len(text)-at < 2*shortestPrefix {
		return span{}
	}
	rest, isBody, shortest := text[at:], isWordByte, 0
	switch rest[:shortestPrefix] {
	case "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "xoxb", "xoxp", "xoxa", "xoxs":
		shortest = 12
	case "gith", "glpa", "sk_l", "sk_t", "rk_l", "sk-a", "sk-p", "dckr", "pypi":
		if hasAnyPrefix(rest, "github_pat_", "glpat-", "sk_live_", "sk_test_", "rk_live_", "sk-ant-", "sk-proj-", "dckr_pat_", "pypi-AgE") {
			shortest = 16
		}
	case "AKIA", "ASIA":
		isBody, shortest = func(c byte) bool { return isUpper(c) || isDigit(c) }, 20
	case "AIza", "ya29", "hvs.":
		isBody, shortest = isNameByte, 28
	case "LS0t":
		return encodedKeyAt(text, at)
	default:
		if rest[:3] != "eyJ" {
			return span{}
		}
		return jwtAt(text, at)
	}
	end := skip(text, at, isBody)
	if shortest == 0 || end-at < shortest {
		return span{}
	}
	return span{at, end}
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(text, prefix) {
			return true
		}
	}
	return false
}

func jwtAt(text string, at int) span {
	token := strings.TrimRight(text[at:skip(text, at, isNameByte)], ".")
	if strings.Count(token, ".") < 2 {
		return span{}
	}
	return span{at, at + len(token)}
}

const pemBegin, pemEnd = "-----BEGIN ", "-----END "

var privateKeyHeader = regexp.MustCompile(`^-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----`)

// privateKeyAt returns the PEM block of a private key. If the block has no end, it returns as much as could belong to it.
func privateKeyAt(text string, at int) span {
	if !strings.HasPrefix(text[at:], pemBegin) {
		return span{}
	}
	header := privateKeyHeader.FindString(text[at:])
	if header == "" {
		return span{}
	}
	body := at + len(header)
	if footer := strings.Index(text[body:], pemEnd); footer >= 0 {
		label := skip(text, body+footer+len(pemEnd), func(c byte) bool { return isUpper(c) || isDigit(c) || c == ' ' })
		return span{at, skip(text, label, func(c byte) bool { return c == '-' })}
	}
	end := skip(text, body, func(c byte) bool { return isBase64Byte(c) || strings.IndexByte("=\\\r\n", c) >= 0 })
	return span{at, skipBack(text, end, func(c byte) bool { return c == '\\' || c == '\r' || c == '\n' })}
}

// encodedKeyAt returns a private key's PEM block in base64, as a kubeconfig or a Secret holds it.
func encodedKeyAt(text string, at int) span {
	const headerLength = 56
	start, _ := base64.StdEncoding.DecodeString(text[at:min(at+headerLength, len(text))]) // gives what it could decode
	if !privateKeyHeader.Match(start) {
		return span{}
	}
	return wholeBase64(text, span{at, at})
}

// inURL returns the password of the URL whose authority begins at a position.
// A user with no password is taken for a token, and so is the path of a chat service's webhook.
func inURL(text string, at int) span {
	end := skip(text, at, func(c byte) bool { return c > ' ' && c != '/' && c != '"' && c != '<' && c != '>' })
	authority := text[at:end]
	for _, hook := range [...]string{"hooks.slack.com/services/", "discord.com/api/webhooks/"} {
		if strings.HasPrefix(text[at:], hook) {
			return span{at + len(hook), skip(text, at+len(hook), isBase64Byte)}
		}
	}
	userEnd := strings.LastIndexByte(authority, '@')
	if userEnd < 0 {
		return span{}
	}
	user, password, hasPassword := strings.Cut(authority[:userEnd], ":")
	switch {
	case strings.ContainsAny(user, "?#"):
		return span{}
	case hasPassword && password != "" && password != "x-oauth-basic":
		return span{at + len(user) + 1, at + userEnd}
	case isOrdinary(user):
		return span{}
	}
	return span{at, at + len(user)}
}

// beforeMySQLAddress returns the password in user:password@tcp(host)/database.
func beforeMySQLAddress(text string, at int) span {
	if !hasAnyPrefix(text[at:], "@tcp(", "@unix(") {
		return span{}
	}
	start := skipBack(text, at, func(c byte) bool { return c > ' ' && c != '"' })
	colon := strings.IndexByte(text[start:at], ':')
	if colon < 0 {
		return span{}
	}
	return span{start + colon + 1, at}
}
