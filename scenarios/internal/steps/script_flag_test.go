package steps

import (
	"strings"
	"testing"
)

func TestOnlyAShellWithAScriptIsToldToStopAtAFailure(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]string{
		"sh -c x":                       "-e -c x",
		"/bin/bash -lc x":               "-e -lc x",
		"bash --norc -uo pipefail -c x": "--norc -uo pipefail -e -c x",
		"env A=1 bash -c x":             "A=1 bash -e -c x",
		"timeout 60 sh -c x":            "60 sh -e -c x",
		"bash deploy.sh -c config":      "deploy.sh -c config",
		"bash -- -c":                    "-- -c",
		"grep bash -c passwd":           "bash -c passwd",
	} {
		if got := strings.Join(Command(strings.Fields(command)).arguments(), " "); got != want {
			t.Errorf("%s: got %s, want %s", command, got, want)
		}
	}
}
