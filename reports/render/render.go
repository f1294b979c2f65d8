// Package render writes runs and comparisons for people and for other tools.
// Names stay text in every format, whatever characters they hold.
package render

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/summary"
	"github.com/plimsoll/plimsoll/reports/store"
)

// Formats lists the formats that [Write] takes.
func Formats() []string { return []string{"text", "json", "markdown", "junit"} }

// Write renders a run. The format "text" is the terminal summary.
func Write(w io.Writer, format string, report *reports.Report) error {
	switch format {
	case "text":
		return writeString(w, summary.Run(report).Text())
	case "json":
		return store.Encode(w, report)
	case "markdown":
		return writeString(w, summary.Run(report).Markdown())
	case "junit":
		return runSuite(report).Write(w)
	}
	return unknownFormat(format, Formats())
}

// StepSummary adds a run, as Markdown, to the GitHub step summary at path.
// Pass it $GITHUB_STEP_SUMMARY: with an empty path it does nothing.
func StepSummary(path string, report *reports.Report) error {
	return appendTo(path, summary.Run(report).Markdown())
}

func appendTo(path, markdown string) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	// The empty line ends whatever an earlier writer left open.
	err = writeString(file, "\n"+markdown)
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	return err
}

func writeString(w io.Writer, text string) error {
	_, err := io.WriteString(w, text)
	return err
}

func unknownFormat(format string, known []string) error {
	return fmt.Errorf("unknown format %q: use one of %s", format, strings.Join(known, ", "))
}
