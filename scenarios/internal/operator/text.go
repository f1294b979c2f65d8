package operator

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// A text from the manifests passes three readers on its way to the operator: the scenario's template, YAML, and the
// process step's $(NAME). The functions here keep it whole through each.

// literal protects a text from the process step. All values of a [process] are in that step's syntax.
func literal(text string) string { return strings.ReplaceAll(text, "$(", "$$(") }

// reference is a variable in the process step's syntax.
func reference(variable string) string { return "$(" + variable + ")" }

var podReference = regexp.MustCompile(`\$\$\(?|\$\([^)]*\)?`)

// expandAsKubelet fills in the $(NAME) of a container's command or variable, and returns the process step's syntax.
func expandAsKubelet(text string, variables map[string]string) string {
	return podReference.ReplaceAllStringFunc(text, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return literal(match[1:])
		}
		name, isClosed := strings.CutSuffix(match[2:], ")")
		if value, known := variables[name]; known && isClosed {
			return value
		}
		return literal(match)
	})
}

// withoutActions protects a text from the template.
func withoutActions(text string) string { return strings.ReplaceAll(text, "{{", `{{"{{"}}`) }

// plainScalar matches what YAML reads as text anywhere. Each of its keywords, such as false, is shorter.
var plainScalar = regexp.MustCompile(`^[A-Za-z][\w./-]{5,}$`)

// scalar writes a text on one line.
func scalar(text string) string {
	if plainScalar.MatchString(text) {
		return text
	}
	return quoted(text)
}

// quoted writes a text for YAML or CEL, both of which have Go's escapes.
func quoted(text string) string { return withoutActions(strconv.Quote(text)) }

// list writes texts on one line.
func list(texts []string) string {
	items := make([]string, len(texts))
	for i, text := range texts {
		items[i] = scalar(text)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// block writes a file's text as lines with an indent, if YAML would read those back the same.
func block(indent int, text string) string {
	isOdd := func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }
	if text != strings.TrimSpace(text)+"\n" || text == "\n" || strings.ContainsFunc(text, isOdd) {
		return scalar(text)
	}
	lines := "\n" + strings.TrimSuffix(text, "\n")
	return "|" + withoutActions(strings.ReplaceAll(lines, "\n", "\n"+strings.Repeat(" ", indent)))
}

// required writes the call that stops the scenario until a question is answered.
func required(q *Question) string {
	return "RequiredParam ." + q.Variable + " " + strconv.Quote(q.What)
}

var notAlphanumeric = regexp.MustCompile(`[^A-Za-z0-9]+`)

// variableName makes a name that both a template and an environment take.
func variableName(name string) string {
	name = strings.ToUpper(strings.Trim(notAlphanumeric.ReplaceAllString(name, "_"), "_"))
	if name == "" || unicode.IsDigit(rune(name[0])) {
		return "VALUE_" + name
	}
	return name
}

// unusedName numbers a name for as long as it is taken.
func unusedName(name string, isTaken func(string) bool) string {
	candidate := name
	for n := 2; isTaken(candidate); n++ {
		candidate = name + strconv.Itoa(n)
	}
	return candidate
}

// squashed reduces a name to lower-case letters and digits, so that a flag, a variable and a key read alike.
func squashed(name string) string { return strings.ToLower(notAlphanumeric.ReplaceAllString(name, "")) }

func containsAny(text string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}
