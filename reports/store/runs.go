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

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/clusterloader2"
)

// maxDepth is how many levels of folders are searched for runs. It also ends a loop of links.
const maxDepth = 4

var repeatFolder = regexp.MustCompile(`^run-\d+$`)

// ReadRuns reads every run at path, oldest first. The path is a report, a run's folder, or a folder
// of either, as `run --repeat` makes; a run's folder may be ClusterLoader2's.
// If there is no run at all, the error is [fs.ErrNotExist].
func ReadRuns(path string) ([]*reports.Report, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	found := foundRuns{paths: []string{path}}
	if info.IsDir() {
		found, err = findRuns(path, 0)
		if err != nil {
			return nil, err
		}
	}
	runs, err := readAll(found.paths, info.IsDir())
	if err != nil {
		return nil, err
	}
	runs = append(runs, found.imported...)
	if len(runs) == 0 {
		return nil, noRunsError(path)
	}
	slices.SortStableFunc(runs, func(a, b *reports.Report) int { return a.Run.Started.Compare(b.Run.Started) })
	return runs, nil
}

// readAll reads reports side by side. With skipDerived, it passes over what compare, trend and report wrote among them.
func readAll(paths []string, skipDerived bool) ([]*reports.Report, error) {
	runs := make([]*reports.Report, len(paths))
	problems := make([]error, len(paths))
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for i, path := range paths {
		readers.Go(func() error {
			run, err := Read(path)
			_, isDerived := errs.As[derivedError](err)
			if skipDerived && isDerived && filepath.Base(path) != FileName {
				return nil
			}
			if err == nil && filepath.Base(path) == FileName { // a file under another name has no folder of its own
				run.Dir = filepath.Dir(path)
			}
			runs[i], problems[i] = run, err
			return err
		})
	}
	if readers.Wait() != nil {
		// Not wrapped: one lost file must not pass for a folder with no runs.
		return nil, errors.New(cmp.Or(problems...).Error())
	}
	return slices.DeleteFunc(runs, func(run *reports.Report) bool { return run == nil }), nil
}

type noRunsError string

func (e noRunsError) Error() string      { return string(e) + ": the folder holds no reports" }
func (noRunsError) Is(target error) bool { return target == fs.ErrNotExist }

// foundRuns holds the paths of Plimsoll's reports, which are still to be read, and the runs read from ClusterLoader2's folders.
type foundRuns struct {
	paths    []string
	imported []*reports.Report
}

func (f foundRuns) empty() bool { return len(f.paths)+len(f.imported) == 0 }

// listing is what a folder holds, as paths.
type listing struct {
	// report is empty unless the folder is a run's.
	report    string
	otherJSON []string
	folders   []string
}

func listFolder(dir string) (listing, error) {
	var listed listing
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(dir, name)
		isLink := entry.Type()&fs.ModeSymlink != 0
		switch {
		case name == FileName:
			listed.report = path
		case strings.HasPrefix(name, "."), isLink && pointsWithin(dir, path):
			continue
		case entry.IsDir(), isLink && isFolder(path):
			listed.folders = append(listed.folders, path)
		case strings.EqualFold(filepath.Ext(name), ".json"):
			listed.otherJSON = append(listed.otherJSON, path)
		}
	}
	return listed, err
}

func findRuns(dir string, depth int) (foundRuns, error) {
	listed, err := listFolder(dir)
	if err != nil {
		return foundRuns{}, err
	}
	found, err := findRunsBelow(listed, depth)
	if err != nil {
		return foundRuns{}, err
	}
	if listed.report != "" {
		found.paths = slices.Insert(found.paths, 0, listed.report)
		return found, nil
	}
	imported, err := clusterloader2.Read(dir)
	switch {
	case err != nil:
		return foundRuns{}, err
	case len(imported) == 0:
		found.paths = append(found.paths, listed.otherJSON...)
	case len(found.paths) == 0: // otherwise they are the same runs, written a second way
		found.imported = append(found.imported, imported...)
	}
	return found, nil
}

// findRunsBelow searches a folder's subfolders. In a run's own folder, only those of --repeat count.
func findRunsBelow(listed listing, depth int) (foundRuns, error) {
	var found foundRuns
	for _, folder := range listed.folders {
		isRepeat := repeatFolder.MatchString(filepath.Base(folder))
		if depth >= maxDepth || listed.report != "" && !isRepeat {
			continue
		}
		within, err := findRuns(folder, depth+1)
		if err != nil {
			return foundRuns{}, err
		}
		if isRepeat && within.empty() {
			return foundRuns{}, fmt.Errorf("%s holds no report: remove it, if that run is not to count", folder)
		}
		found.paths = append(found.paths, within.paths...)
		found.imported = append(found.imported, within.imported...)
	}
	return found, nil
}

// pointsWithin reports whether a link leads to another entry of dir. The run of a link such as "latest" must not count twice.
func pointsWithin(dir, link string) bool {
	dirInfo, dirErr := os.Stat(dir)
	target, err := filepath.EvalSymlinks(link)
	if err != nil || dirErr != nil {
		return false
	}
	parent, err := os.Stat(filepath.Dir(target))
	return err == nil && os.SameFile(dirInfo, parent)
}
