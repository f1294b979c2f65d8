package mutation

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	// word leaves numbers and their units alone: another number is another limit, and no slip that a tool could notice.
	word = regexp.MustCompile(`\b[A-Za-z][A-Za-z0-9_]{2,}`)
	// keyAndValue splits a line of YAML, or a KEY=VALUE argument, where its value begins.
	keyAndValue = regexp.MustCompile(`^([ -]*[\w-]+[:=]| *-) ?(.*)$`)
)

// mutants returns every input that differs from the original by one slip.
func mutants(original input, random *rand.Rand) []input {
	var all []input
	parts := []func(*input) *[]line{
		func(in *input) *[]line { return &in.file },
		func(in *input) *[]line { return &in.overrides },
		func(in *input) *[]line { return &in.flags },
	}
	for _, part := range parts {
		lines := *part(&original)
		isYAML := part(&original) != &original.flags
		for i, l := range lines {
			if !l.mutable {
				continue
			}
			for _, slip := range slipsOf(l.text, isYAML, random) {
				mutant := original
				mutant.slip = describe(l, slip)
				*part(&mutant) = slices.Concat(lines[:i], fixed("", slip.lines...), lines[i+1:])
				all = append(all, mutant)
			}
		}
	}
	return append(all, withoutSteps(original)...)
}

// slip is what takes the place of one line.
type slip struct {
	kind  string
	lines []string
}

// describe gives a text such as "empty value at the start: `threshold: 1ns` became `threshold:`".
func describe(l line, s slip) string {
	kind := s.kind
	if l.action != "" {
		kind += " at the " + l.action
	}
	return fmt.Sprintf("%s: `%s` became `%s`", kind, strings.TrimSpace(l.text), strings.TrimSpace(s.lines[len(s.lines)-1]))
}

func slipsOf(text string, isYAML bool, random *rand.Rand) []slip {
	var slips []slip
	for _, at := range word.FindAllStringIndex(text, -1) {
		before, original, after := text[:at[0]], text[at[0]:at[1]], text[at[1]:]
		for _, wrong := range misspellings(original, random) {
			if wrong.lines[0] != original {
				slips = append(slips, slip{wrong.kind, lines(before + wrong.lines[0] + after)})
			}
		}
	}
	if parts := keyAndValue.FindStringSubmatch(text); parts != nil && parts[2] != "" && !strings.HasPrefix(text, "--") {
		slips = append(slips, slip{"empty value", lines(parts[1])})
	}
	if !isYAML {
		return slips
	}
	slips = append(slips, slip{"duplicate", lines(text, text)}, slip{"indented too far", lines("  " + text)})
	if strings.HasPrefix(text, "  ") {
		slips = append(slips, slip{"not indented enough", lines(text[2:])})
	}
	return slips
}

func misspellings(word string, random *rand.Rand) []slip {
	dropped, swapped := random.IntN(len(word)), random.IntN(len(word)-1)
	plural, wasPlural := strings.CutSuffix(word, "s")
	if !wasPlural {
		plural = word + "s"
	}
	otherCase := strings.ToLower(word[:1]) + word[1:]
	if unicode.IsLower(rune(word[0])) {
		otherCase = strings.ToUpper(word[:1]) + word[1:]
	}
	return []slip{
		{"missing letter", lines(word[:dropped] + word[dropped+1:])},
		{"swapped letters", lines(word[:swapped] + word[swapped+1:swapped+2] + word[swapped:swapped+1] + word[swapped+2:])},
		{"wrong plural", lines(plural)},
		{"wrong case", lines(otherCase)},
	}
}

// withoutSteps leaves out the start or the gather.
func withoutSteps(original input) []input {
	if original.scenario.oneCall {
		return nil
	}
	withFile := func(slip string, file []line) input {
		mutant := original
		mutant.slip, mutant.file = slip, file
		return mutant
	}
	without := func(action string) []line {
		return slices.DeleteFunc(slices.Clone(original.file), func(l line) bool { return l.action == action })
	}
	all := []input{withFile("start left out, with its params at the gather", original.gatherOnly)}
	if hasSteps := len(without("start")) < len(original.file); !hasSteps {
		return all
	}
	noGather := "gather left out"
	if original.scenario.expect != "" {
		noGather += ", with its expect"
	}
	return append(all, withFile("start left out", without("start")), withFile(noGather, without("gather")))
}
