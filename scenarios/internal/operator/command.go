package operator

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var (
	// launcherName matches the programs that only start another.
	launcherName = regexp.MustCompile(`^(env|exec|tini(-static)?|dumb-init|catatonit|go-runner)$`)
	shellName    = regexp.MustCompile(`^(ba|a|da)?sh$`)
	// scriptOption is -c, alone or among other letters.
	scriptOption = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
	assignment   = regexp.MustCompile(`(?s)^([A-Za-z_]\w*)=(.*)$`)
)

// commandLine splits the container's command into the program and its arguments, past init programs and shells.
// It adds the variables that those would set to the container's.
func (p *process) commandLine() (executable string, arguments []string) {
	words := slices.Concat(p.container.Command, p.container.Args)
	if len(p.container.Command) == 0 && (len(words) == 0 || !isProgramPath(words[0])) {
		return "", words // the image has the entry point
	}
	for len(words) > 0 {
		variable, name := assignment.FindStringSubmatch(words[0]), path.Base(words[0])
		switch {
		case variable != nil:
			p.container.Env = append(slices.Clip(p.container.Env), corev1.EnvVar{Name: variable[1], Value: variable[2]})
			words = words[1:]
		case launcherName.MatchString(name), len(words) > 2 && words[1] == "--":
			words = afterOptions(words[1:])
		case shellName.MatchString(name):
			words = p.startedByShell(words[1:])
		default:
			return words[0], words[1:]
		}
	}
	return "", nil
}

// isProgramPath tells a program from a file that the image's entry point is to read.
func isProgramPath(word string) bool {
	return path.IsAbs(word) && slices.Contains([]string{"", ".sh"}, path.Ext(word))
}

func afterOptions(words []string) []string {
	for len(words) > 0 && strings.HasPrefix(words[0], "-") {
		words = words[1:]
	}
	return words
}

// startedByShell returns the command that a shell with these arguments runs, or nothing if that has to be asked for.
func (p *process) startedByShell(arguments []string) []string {
	at := slices.IndexFunc(arguments, scriptOption.MatchString)
	if at < 0 || !strings.HasPrefix(arguments[0], "-") {
		return afterOptions(arguments) // a script's file, and its arguments
	}
	script := ""
	if rest := afterOptions(arguments[at:]); len(rest) > 0 {
		script = strings.TrimSpace(strings.ReplaceAll(rest[0], "\\\n", " "))
	}
	if script == "" || strings.ContainsAny(script, "$;&|<>\"'`\\\n*") {
		p.askForArgument(p.Name+" argument", "an argument for the program that the container's shell script starts")
		return nil
	}
	return strings.Fields(script)
}
