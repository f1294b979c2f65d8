package source

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// kustomizeTimeout leaves time for Go to build kustomize, and for kustomize to fetch a remote base.
const kustomizeTimeout = 10 * time.Minute

func kustomizationNames() []string {
	return []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}
}

func isKustomization(file string) bool {
	return slices.Contains(kustomizationNames(), filepath.Base(file))
}

// kustomizationIn returns a folder's kustomization file, or nothing.
func kustomizationIn(dir string) string {
	for _, name := range kustomizationNames() {
		if file := filepath.Join(dir, name); exists(file) {
			return file
		}
	}
	return ""
}

// kustomize builds a kustomization with the first program that can. The library is not linked in: it imports
// package plugin, which stops the linker from dropping unused code, and so costs every run some 20 MB.
func kustomize(file string) ([]byte, error) {
	at := Position{File: file}
	for _, words := range [][]string{
		{"kubectl", "kustomize"}, {"kustomize", "build"}, {"go", "run", "sigs.k8s.io/kustomize/kustomize/v5@v5.8.1", "build"},
	} {
		if program, err := exec.LookPath(words[0]); err == nil {
			built, err := buildIn(filepath.Dir(file), program, words[1:])
			return built, at.Wrap(err)
		}
	}
	return nil, at.Errorf("building a kustomization needs kubectl, kustomize or go on PATH")
}

func buildIn(dir, program string, arguments []string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), kustomizeTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, program, append(arguments, ".")...)
	var complaints bytes.Buffer
	command.Dir, command.Stderr = dir, &complaints
	built, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %s", filepath.Base(program), cmp.Or(strings.Join(strings.Fields(complaints.String()), " "), err.Error()))
	}
	return built, nil
}
