package scenarios

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyAMisspeltKindToSkipIsWarnedOf(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s.yaml")
	text := "apiVersion: plimsoll/v1\nsteps:\n- apply: {skipKinds: [configmap, Issuer], manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	scenario, err := Load(path, LoadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if warnings := scenario.Warnings(); len(warnings) != 1 || !strings.Contains(warnings[0], "did you mean ConfigMap?") {
		t.Errorf("got %q", warnings)
	}
}
