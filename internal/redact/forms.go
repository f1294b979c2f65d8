package redact

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"net/url"
	"strconv"
	"strings"
)

const (
	// shortestInsideWord is the length from which a secret is found inside a longer word too.
	shortestInsideWord = 8
	// base64Piece is the length of the pieces in which long base64 is searched for, as tools wrap it into lines.
	base64Piece = 24
	// openingLength is how much of a secret's beginning is enough to know it by.
	openingLength = 16
)

// form is one spelling of a secret.
type form struct {
	text, secret string
	// wholeWord is set if the text counts only where it is not part of a longer word or number.
	wholeWord bool
	// base64 is set if the text is part of a run of base64, all of which is withheld.
	base64 bool
	// opening is set if the text is only the secret's beginning, which is all that a message that was cut short has.
	opening bool
}

// formsOf returns the spellings in which a secret travels. Some may be equal.
func formsOf(secret string) []form {
	isNumber := skip(secret, 0, isDigit) == len(secret)
	isWord := len(secret) < shortestInsideWord || isNumber || isPlainWords(secret)
	forms := []form{{text: secret, secret: secret, wholeWord: isWord}}
	for _, text := range escapesOf(secret) {
		if text != secret {
			forms = append(forms, form{text: text, secret: secret})
		}
	}
	for _, text := range base64Of(secret) {
		forms = append(forms, form{text: text, secret: secret, base64: true})
	}
	if len(secret) > openingLength && isDistinctive(secret[:openingLength]) {
		forms = append(forms, form{text: secret[:openingLength], secret: secret, opening: true})
	}
	return forms
}

// isDistinctive reports whether the beginning of a secret is unlike that of a name, a URL or a file.
func isDistinctive(opening string) bool {
	return strings.ContainsAny(opening, "0123456789") && !strings.ContainsAny(opening, " \n:.=\"")
}

func escapesOf(secret string) []string {
	inJSON, inGo := unquoted(quoteJSON(secret, true)), unquoted(strconv.Quote(secret))
	return []string{
		inJSON, unquoted(quoteJSON(secret, false)), inGo, unquoted(strconv.QuoteToASCII(secret)),
		// A message that quotes a value is often quoted in turn.
		unquoted(quoteJSON(inJSON, true)), unquoted(quoteJSON(inGo, true)), unquoted(strconv.Quote(inGo)),
		url.QueryEscape(secret), url.PathEscape(secret), url.User(secret).String(),
		strings.ReplaceAll(url.QueryEscape(secret), "+", "%20"),
		html.EscapeString(secret),
		strings.ReplaceAll(secret, "'", "''"),    // YAML
		strings.ReplaceAll(secret, "'", `'\''`),  // bash's trace
		strings.ReplaceAll(secret, "'", `'"'"'`), // other shells
		hex.EncodeToString([]byte(secret)),
	}
}

func unquoted(quoted string) string { return quoted[1 : len(quoted)-1] }

func quoteJSON(text string, escapeHTML bool) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSuffix(out.String(), "\n")
}

// base64Of returns the base64 that a secret gives at each of the three offsets that it can have in a longer text.
// It leaves out the characters at both ends, which depend on the secret's neighbours.
func base64Of(secret string) []string {
	var pieces []string
	for offset := range 3 {
		padded := append(make([]byte, offset), secret...)
		first, end := (offset*8+5)/6, len(padded)*8/6
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			core := encoding.EncodeToString(padded)[first:end]
			for start := 0; start+base64Piece < len(core); start += base64Piece {
				pieces = append(pieces, core[start:start+base64Piece])
			}
			pieces = append(pieces, core[max(len(core)-base64Piece, 0):])
		}
	}
	return pieces
}
