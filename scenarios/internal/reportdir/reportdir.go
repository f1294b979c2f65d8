// Package reportdir writes the report of a run or a search into its folder, and replaces no file that was there.
package reportdir

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/reports/store"
)

const (
	junitFile = "junit.xml"
	htmlFile  = render.PageFile
)

// Dir is a folder that one report has claimed. It is not safe for concurrent use.
type Dir struct {
	path   string
	report *ownfile.File
	// search and exploration are written only for a report that has that part.
	search, exploration *ownfile.File
	// renderings holds the files that Render has written, by the name that it asked for.
	renderings map[string]*ownfile.File
}

// CheckFree refuses a folder that holds a report, a file under the name of one of its renderings, or one of others.
func CheckFree(path string, others ...string) error {
	if ownfile.CheckFree(filepath.Join(path, store.FileName)) != nil {
		return holdsReport(path)
	}
	for _, name := range append([]string{junitFile, htmlFile}, others...) {
		if err := ownfile.CheckFree(filepath.Join(path, name)); err != nil {
			return fmt.Errorf("%w: name another folder with --report-dir, such as %s", err, filepath.Join(path, "plimsoll"))
		}
	}
	return nil
}

func holdsReport(path string) error {
	return fmt.Errorf("%s holds a report already: name another folder", path)
}

// Claim checks a folder as [CheckFree] does, and saves the first report in it. Of two runs that claim one folder, one wins.
func Claim(path string, first *reports.Report, others ...string) (*Dir, error) {
	if err := CheckFree(path, others...); err != nil {
		return nil, err
	}
	dir := &Dir{
		path:        path,
		report:      ownfile.New(filepath.Join(path, store.FileName), ownfile.Shared),
		search:      ownfile.New(filepath.Join(path, store.SearchFileName), ownfile.Shared),
		exploration: ownfile.New(filepath.Join(path, store.ExplorationFileName), ownfile.Shared),
		renderings:  map[string]*ownfile.File{},
	}
	_, err := dir.Save(first)
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil, holdsReport(path)
	case err != nil:
		return nil, fmt.Errorf("the report folder %s cannot be written: %w", path, err)
	}
	return dir, nil
}

// Save replaces report.json in one step, and returns its size in bytes. It saves search.json or explore.json too, if there is one.
func (d *Dir) Save(report *reports.Report) (size int, err error) {
	data, err := store.Marshal(report)
	if err != nil {
		return 0, err
	}
	if err := d.report.Save(data); err != nil {
		return 0, err
	}
	switch {
	case report.Search != nil:
		err = savePart(d.search, store.MarshalSearch, report)
	case report.Exploration != nil:
		err = savePart(d.exploration, store.MarshalExploration, report)
	}
	return len(data), err
}

func savePart(file *ownfile.File, marshal func(*reports.Report) ([]byte, error), report *reports.Report) error {
	data, err := marshal(report)
	if err != nil {
		return err
	}
	return file.Save(data)
}

// Render writes junit.xml and report.html. A later call replaces what an earlier one wrote.
// If another program has taken one of those names since the claim, the file gets a number, as in junit-2.xml.
func (d *Dir) Render(report *reports.Report) error {
	// The page comes last, as it links to what is in the folder.
	return errors.Join(
		d.render(junitFile, func(w io.Writer) error { return render.Write(w, "junit", report) }),
		d.render(htmlFile, func(w io.Writer) error { return render.WritePage(w, report, os.DirFS(d.path)) }),
	)
}

func (d *Dir) render(name string, write func(io.Writer) error) error {
	var text bytes.Buffer
	if err := write(&text); err != nil {
		return err
	}
	if file := d.renderings[name]; file != nil {
		return file.Save(text.Bytes())
	}
	file, err := ownfile.WriteNumbered(filepath.Join(d.path, name), text.Bytes(), ownfile.Shared)
	if err == nil {
		d.renderings[name] = file
	}
	return err
}

// Release removes report.json, so that the folder is free for another try.
func (d *Dir) Release() {
	_ = d.report.Remove() // at worst, an unfinished report stays
}
