package steps

import (
	"path/filepath"
	"regexp"
	"slices"
)

var (
	// scriptFlag is a shell's -c, alone or among other one-letter flags.
	scriptFlag = regexp.MustCompile(`^-[a-zA-Z]*c[a-zA-Z]*$`)
	shellFlag  = regexp.MustCompile(`^[-+]-?[a-zA-Z]`)
	// flagWithValue is a shell's flag that takes the next word, as -o does in "-euo pipefail".
	flagWithValue = regexp.MustCompile(`^([-+][a-zA-Z]*[oO]|--rcfile|--init-file)$`)
)

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh", "zsh"}, filepath.Base(program))
}

// runsItsArguments reports whether the program only starts the command that follows its own options.
func runsItsArguments(program string) bool {
	return slices.Contains([]string{"env", "timeout", "time", "nice", "nohup", "stdbuf", "sudo"}, filepath.Base(program))
}

// ScriptFlagIndex returns the index of the -c that gives a shell its script, or -1.
// A -c after the name of a script file is that script's own argument.
func (c Command) ScriptFlagIndex() int {
	shell := slices.IndexFunc(c, isShell)
	if shell < 0 || shell > 0 && !runsItsArguments(c[0]) {
		return -1
	}
	for i := shell + 1; i < len(c) && shellFlag.MatchString(c[i]); i++ {
		if scriptFlag.MatchString(c[i]) {
			return i
		}
		if flagWithValue.MatchString(c[i]) {
			i++
		}
	}
	return -1
}

// arguments returns those to start the program with. A shell that is given a script gets -e, so that no failing line goes unnoticed.
func (c Command) arguments() []string {
	script := c.ScriptFlagIndex()
	if script < 0 {
		return c[1:]
	}
	return slices.Concat(c[1:script], []string{"-e"}, c[script:])
}
