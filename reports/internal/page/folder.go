package page

import (
	"cmp"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
)

// RunFile is what a run's page is called in its folder.
const RunFile = "report.html"

const (
	mostLinks   = 200 // of each kind
	mostEntries = 10_000
	// clockSlack allows for a file system whose clock is coarse, or is another machine's.
	clockSlack = time.Minute
)

// folder is the folder that a page is saved in. The zero value is for a page that is saved elsewhere, and has no links.
type folder struct{ files fs.FS }

type link struct{ Name, Href string }

type linkGroup struct {
	Heading string
	// Count is such as "3 logs".
	Count string
	Links []link
	More  int
}

// href returns the address of a file below the folder, or "" if there is no such file.
func (f folder) href(name string) string {
	if f.files == nil || !fs.ValidPath(name) {
		return ""
	}
	info, err := fs.Stat(f.files, name)
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return relativeURL(name)
}

// pageOf returns the address of the page of the run in a subfolder, or "".
func (f folder) pageOf(dir string) string { return f.href(dir + "/" + RunFile) }

// relativeURL starts with a dot and escapes each part, so that no name can be read as a scheme, a host or a query.
func relativeURL(name string) string {
	address := "."
	for part := range strings.SplitSeq(name, "/") {
		address += "/" + url.PathEscape(part)
	}
	return address
}

// linkGroups sorts what has been written to the folder since a time by its kind.
func (f folder) linkGroups(since time.Time) []linkGroup {
	runs, files := f.list(since)
	var pages, logs, profiles, others []link
	for _, dir := range runs {
		pages = append(pages, link{dir, f.pageOf(dir)})
	}
	for _, name := range files {
		l := link{name, relativeURL(name)}
		switch {
		case path.Ext(name) == ".log", strings.HasPrefix(name, "logs/"):
			logs = append(logs, l)
		case path.Ext(name) == ".pprof":
			profiles = append(profiles, l)
		default:
			others = append(others, l)
		}
	}
	groups := []linkGroup{
		groupOf("Runs", "run", pages), groupOf("Logs", "log", logs),
		groupOf("Profiles", "profile", profiles), groupOf("Data", "data file", others),
	}
	return slices.DeleteFunc(groups, func(g linkGroup) bool { return len(g.Links) == 0 })
}

// runLinks leads from a page in dir to the pages of the runs below it.
func runLinks(dir string, runs []*reports.Report) []linkGroup {
	var pages []link
	for _, run := range runs {
		name := pathWithin(dir, run.Dir)
		href := folder{os.DirFS(dir)}.pageOf(name)
		if href != "" {
			pages = append(pages, link{name, href})
		}
	}
	if len(pages) == 0 {
		return nil
	}
	return []linkGroup{groupOf("Runs", "run", pages)}
}

// pathWithin returns the way from dir to target, with slashes, or "" if either is not known.
func pathWithin(dir, target string) string {
	from, fromErr := filepath.Abs(dir)
	to, toErr := filepath.Abs(target)
	way, err := filepath.Rel(from, to)
	if dir == "" || target == "" || cmp.Or(fromErr, toErr, err) != nil {
		return ""
	}
	return filepath.ToSlash(way)
}

func groupOf(heading, noun string, links []link) linkGroup {
	g := linkGroup{Heading: heading, Count: layout.Count(len(links), noun)}
	g.Links, g.More = first(links, mostLinks)
	return g
}

// list returns the subfolders that have a page of their own, and the files outside those.
// A report may share its folder, so whatever is older than since is left out.
func (f folder) list(since time.Time) (runs, files []string) {
	if f.files == nil {
		return nil, nil
	}
	entries := 0
	// What cannot be read gets no link, and is no reason to lose the page.
	_ = fs.WalkDir(f.files, ".", func(name string, entry fs.DirEntry, err error) error {
		entries++
		switch {
		case entries > mostEntries:
			return fs.SkipAll
		case err != nil || name == ".":
		case strings.HasPrefix(entry.Name(), ".") || isOlder(entry, since.Add(-clockSlack)):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir() && f.pageOf(name) != "":
			runs = append(runs, name)
			return fs.SkipDir
		case path.Dir(name) == "." && path.Ext(name) == ".html":
			// It may be an earlier rendering of this very page.
		case entry.Type().IsRegular():
			files = append(files, name)
		}
		return nil
	})
	// By length before name, so that run-10 follows run-9.
	slices.SortFunc(runs, func(a, b string) int {
		return cmp.Or(cmp.Compare(path.Dir(a), path.Dir(b)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	})
	return runs, files
}

func isOlder(entry fs.DirEntry, than time.Time) bool {
	info, err := entry.Info()
	return err != nil || info.ModTime().Before(than)
}
