package store

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"time"

	"github.com/plimsoll/plimsoll/internal/ownfile"
)

var notInFolderName = regexp.MustCompile(`[^\pL\pN]+`)

// NewDir makes a new folder in parent, named after a scenario and the time.
func NewDir(parent, scenario string) (string, error) {
	name := fmt.Sprintf("%.40s-%s", notInFolderName.ReplaceAllString(scenario, "-"), time.Now().Format("20060102-150405"))
	dir, err := ownfile.MkdirNumbered(filepath.Join(parent, name), ownfile.Shared)
	if err != nil {
		return "", fmt.Errorf("the report folder cannot be made, so name one with --report-dir: %w", err)
	}
	return dir, nil
}

// NextDir makes the first free folder of PREFIX-1, PREFIX-2 and so on in root. Two processes never get the same one.
func NextDir(root, prefix string) (string, error) {
	for n := 1; ; n++ {
		dir := filepath.Join(root, fmt.Sprint(prefix, "-", n))
		err := ownfile.Mkdir(dir, ownfile.Shared)
		if err == nil {
			return dir, nil
		}
		if !errors.Is(err, fs.ErrExist) {
			return "", fmt.Errorf("the report folder %s cannot be written: %w", root, err)
		}
	}
}

// Find returns the path of every report.json in dir and in the folders below it.
// Unlike [ReadRuns], it also finds the trials of a search.
func Find(dir string) ([]string, error) { return find(dir, 0) }

func find(dir string, depth int) ([]string, error) {
	listed, err := listFolder(dir)
	var paths []string
	if listed.report != "" {
		paths = append(paths, listed.report)
	}
	if depth == maxDepth {
		return paths, err
	}
	for _, folder := range listed.folders {
		below, belowErr := find(folder, depth+1)
		paths = append(paths, below...)
		err = errors.Join(err, belowErr)
	}
	return paths, err
}
