package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/clusterloader2"
)

// deepest is how many levels of folders are searched for runs. It also ends a loop of links.
const deepest = 4

var repeatFolder = regexp.MustCompile(`^run-\d+$`)

// ReadRuns reads every run at path, oldest first. The path is a report, a run's folder, or a folder
// of either, as `run --repeat` makes; a run's folder may be ClusterLoader2's.
// If there is no run at all, the error is [fs.ErrNotExist].
func ReadRuns(path string) ([]*reports.Report, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	found := finds{paths: []string{path}}
	if info.IsDir() {
		if found, err = search(path, 0); err != nil {
			return nil, err
		}
	}
	runs, errs := make([]*reports.Report, len(found.paths)), make([]error, len(found.paths))
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for i, path := range found.paths {
		readers.Go(func() error {
			runs[i], errs[i] = Read(path)
			return errs[i]
		})
	}
	if readers.Wait() != nil {
		// Not wrapped: one lost file must not pass for a folder with no runs.
		return nil, errors.New(cmp.Or(errs...).Error())
	}
	runs = append(runs, found.imported...)
	if len(runs) == 0 {
		return nil, noRunsError(path)
	}
	slices.SortStableFunc(runs, func(a, b *reports.Report) int { return a.Run.Started.Compare(b.Run.Started) })
	return runs, nil
}

type noRunsError string

func (e noRunsError) Error() string      { return string(e) + ": the folder holds no reports" }
func (noRunsError) Is(target error) bool { return target == fs.ErrNotExist }

// finds are Plimsoll's reports, still to be read, and ClusterLoader2's.
type finds struct {
	paths    []string
	imported []*reports.Report
}

func (f finds) empty() bool { return len(f.paths)+len(f.imported) == 0 }

func search(dir string, depth int) (finds, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return finds{}, err
	}
	isRun := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == FileName })
	var found finds
	var loose []string
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		switch {
		case strings.HasPrefix(name, "."):
		case name == FileName:
			found.paths = append(found.paths, path)
		case entry.Type()&fs.ModeSymlink != 0 && pointsWithin(dir, path):
		case !isFolder(entry, path):
			if strings.EqualFold(filepath.Ext(name), ".json") {
				loose = append(loose, path)
			}
		case depth < deepest && (!isRun || repeatFolder.MatchString(name)):
			within, err := search(path, depth+1)
			if err != nil {
				return finds{}, err
			}
			if within.empty() && repeatFolder.MatchString(name) {
				return finds{}, fmt.Errorf("%s holds no report: remove it, if that run is not to count", path)
			}
			found.paths, found.imported = append(found.paths, within.paths...), append(found.imported, within.imported...)
		}
	}
	if isRun {
		return found, nil
	}
	imported, err := clusterloader2.Read(dir)
	switch {
	case err != nil:
		return finds{}, err
	case len(imported) == 0:
		found.paths = append(found.paths, loose...)
	case len(found.paths) == 0: // otherwise they are the same runs, written a second way
		found.imported = append(found.imported, imported...)
	}
	return found, nil
}

func isFolder(entry fs.DirEntry, path string) bool {
	if entry.Type()&fs.ModeSymlink == 0 {
		return entry.IsDir()
	}
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// pointsWithin finds a link such as "latest", whose run would otherwise count twice.
func pointsWithin(dir, link string) bool {
	dirInfo, dirErr := os.Stat(dir)
	target, err := filepath.EvalSymlinks(link)
	if err != nil || dirErr != nil {
		return false
	}
	parent, err := os.Stat(filepath.Dir(target))
	return err == nil && os.SameFile(dirInfo, parent)
}
