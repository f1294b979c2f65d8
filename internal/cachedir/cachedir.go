// Package cachedir finds the folder in which Plimsoll keeps programs, clusters and the records of runs.
package cachedir

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
)

// Path returns the absolute path of the cache folder, or of something in it. Neither need exist yet.
// chosen is the folder that the user named, if any.
func Path(chosen string, inside ...string) (string, error) {
	dir := cmp.Or(chosen, os.Getenv("PLIMSOLL_CACHE"))
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("no cache folder; set PLIMSOLL_CACHE: %w", err)
		}
		dir = filepath.Join(base, "plimsoll")
	}
	return filepath.Abs(filepath.Join(dir, filepath.Join(inside...)))
}
