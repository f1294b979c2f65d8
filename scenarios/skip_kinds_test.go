package scenarios

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyAMisspeltKindToSkipIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s.yaml")
	text := "apiVersion: plimsoll/v1\nsteps:\n- apply: {skipKinds: [configmap, Issuer], manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Load(path, LoadOptions{})
	if err == nil || !strings.Contains(err.Error(), "did you mean ConfigMap?") || strings.Contains(err.Error(), "Issuer") {
		t.Errorf("got %v", err)
	}
}
