// Package clusterloader2 writes and reads report folders as ClusterLoader2 lays them out,
// so that dashboards keep working and old runs can be compared with new ones.
package clusterloader2

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/junit"
)

const (
	suiteName = "ClusterLoaderV2"
	junitFile = "junit.xml"
	// inconclusivePrefix starts the message of a JUnit failure that stands for an inconclusive result.
	inconclusivePrefix = "inconclusive: "
)

// Test is one run of one config.
type Test struct {
	Report *reports.Report
	// ConfigPath is the config's path, as it was given.
	ConfigPath string
	// ID is the test's identifier in a suite, and is empty outside one.
	ID string
	// Identifiers holds, for each of the report's steps, the identifiers of the measurements that the step
	// starts or gathers, in order. A report does not record starts, and junit.xml has a case for each.
	Identifiers [][]string
}

// Folder is a report folder that is being written. It replaces no file that was there:
// where a name is taken, the new file gets a number, as in junit-2.xml.
type Folder struct {
	dir   string
	suite junit.Suite
	// junit is nil until the file has a name.
	junit *ownfile.File
}

// NewFolder returns a writer for dir, which is made when the first file is written.
func NewFolder(dir string) *Folder { return &Folder{dir: dir, suite: junit.Suite{Name: suiteName}} }

// Write writes a folder for tests that have all ended.
func Write(dir string, tests ...Test) error {
	folder := NewFolder(dir)
	var problems []error
	for _, test := range tests {
		problems = append(problems, folder.Add(test))
	}
	return errors.Join(problems...)
}

// WriteConfig writes a test's expanded config. The id is the test's identifier in a suite, and is empty outside one.
func (f *Folder) WriteConfig(scenario, id string, config []byte) error {
	stem := strings.TrimSuffix("generatedConfig_"+scenario+"_"+id, "_")
	path := filepath.Join(f.dir, safeStem(stem)+".yaml")
	for n := 1; ; n++ {
		numbered := ownfile.Numbered(path, n)
		err := ownfile.Write(numbered, config, ownfile.Private)
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		if ownfile.Holds(numbered, config) {
			return nil
		}
	}
}

// ReplaceJUnit lets [Folder.Add] replace the folder's junit.xml, if that has exactly this content.
// It is for a test whose own run has just written the file in Plimsoll's layout.
func (f *Folder) ReplaceJUnit(content []byte) {
	path := filepath.Join(f.dir, junitFile)
	if file, err := ownfile.Adopt(path, ownfile.Shared, func(fs.FileInfo) bool { return ownfile.Holds(path, content) }); err == nil {
		f.junit = file
	}
}

// JUnitPath returns where [Folder.Add] has written the JUnit file, or nothing if it has not.
func (f *Folder) JUnitPath() string {
	if f.junit == nil {
		return ""
	}
	return f.junit.Path()
}

// Add writes a summary file for each of a test's gathers that has one, and the JUnit file for all the tests so far.
func (f *Folder) Add(test Test) error {
	var problems []error
	for _, result := range test.Report.Measurements {
		problems = append(problems, f.writeSummaries(test, result))
	}
	test.addCases(&f.suite)
	return errors.Join(append(problems, f.writeJUnit(), f.writeMetadata())...)
}

func (f *Folder) writeJUnit() error {
	var xml bytes.Buffer
	if err := f.suite.Write(&xml); err != nil {
		return err
	}
	if f.junit != nil {
		return f.junit.Save(xml.Bytes())
	}
	file, err := ownfile.WriteNumbered(filepath.Join(f.dir, junitFile), xml.Bytes(), ownfile.Shared)
	if err == nil {
		f.junit = file
	}
	return err
}

// writeMetadata writes the empty file that dashboards look for, unless the folder has one.
func (f *Folder) writeMetadata() error {
	err := ownfile.Write(filepath.Join(f.dir, "cl2-metadata.json"), []byte("{}\n"), ownfile.Shared)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (f *Folder) writeSummaries(test Test, result reports.Result) error {
	if len(result.Metrics) == 0 {
		return nil
	}
	run := test.Report.Run
	for _, kind := range kindsOf(result.Method) {
		data, err := json.MarshalIndent(kind.write(result), "", "  ")
		if err != nil {
			return fmt.Errorf("the summary of %s: %w", result.Identifier, err)
		}
		parts := slices.DeleteFunc([]string{kind.summary(result), run.Scenario, test.ID}, func(s string) bool { return s == "" })
		if err := f.writeSummary(strings.Join(parts, "_"), cmp.Or(result.Gathered, run.Started), append(data, '\n')); err != nil {
			return err
		}
	}
	return nil
}

// writeSummary takes the next free second, where ClusterLoader2 would overwrite a file of the same second.
func (f *Folder) writeSummary(stem string, at time.Time, data []byte) error {
	for ; ; at = at.Add(time.Second) {
		name := safeStem(stem) + "_" + safe(at.UTC().Format(time.RFC3339)) + ".json"
		err := ownfile.Write(filepath.Join(f.dir, name), data, ownfile.Shared)
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}

// safeStem makes the start of a file's name, with room for a time and an extension.
func safeStem(stem string) string {
	const longest = 220 // file systems allow 255 bytes
	stem = safe(stem)
	if len(stem) > longest {
		return strings.ToValidUTF8(stem[:longest], "")
	}
	return stem
}

// safe replaces what a file's name cannot hold on Windows. GitHub's artifact upload refuses the same on every system.
func safe(name string) string {
	const forbidden = `/\:*?"<>|`
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || strings.ContainsRune(forbidden, r) {
			return '-'
		}
		return r
	}, name)
}
