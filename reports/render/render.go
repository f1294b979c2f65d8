// Package render writes runs and comparisons for people and for other tools.
// Names stay text in every format, whatever characters they hold.
package render

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/internal/page"
	"github.com/plimsoll/plimsoll/reports/internal/perfdata"
	"github.com/plimsoll/plimsoll/reports/internal/summary"
	"github.com/plimsoll/plimsoll/reports/store"
)

// Formats lists the formats that [Write] takes.
func Formats() []string {
	return []string{"text", "brief", "json", "markdown", "html", "junit", "perfdata", "benchmark"}
}

// Write renders a run. The format "brief" is the terminal summary, and "text" adds the steps and more figures.
// "perfdata" is what perfdash reads, and "benchmark" is what benchstat reads: write several runs to one file for it.
func Write(w io.Writer, format string, report *reports.Report) error {
	switch format {
	case "brief":
		return writeString(w, summary.Brief(report).Text())
	case "text":
		return writeString(w, summary.Run(report).Text())
	case "json":
		return store.Encode(w, report)
	case "markdown":
		return writeString(w, summary.Run(report).Markdown())
	case "html":
		return page.Run(w, report, nil)
	case "junit":
		return runSuite(report).Write(w)
	case "perfdata":
		return writeJSON(w, perfdata.OfRun(report))
	case "benchmark":
		return writeString(w, benchmarkText(report))
	}
	return unknownFormat(format, Formats())
}

// PageFile is what a run's page is called in its folder.
const PageFile = page.RunFile

// WritePage renders a run as "html", for a page that is to be saved in folder.
// The page links to the logs, the profiles and the other files that the run left there, and to the pages of its trials.
func WritePage(w io.Writer, report *reports.Report, folder fs.FS) error {
	return page.Run(w, report, folder)
}

// WriteComparisonPage is [WritePage] for a comparison. The page links to the pages of those of its runs that lie below dir.
func WriteComparisonPage(w io.Writer, c *compare.Comparison, dir string) error {
	return page.Comparison(w, c, dir)
}

// ComparisonFormats lists the formats that [WriteComparison] takes.
func ComparisonFormats() []string { return []string{"text", "json", "markdown", "html", "junit"} }

// WriteComparison renders a comparison.
func WriteComparison(w io.Writer, format string, c *compare.Comparison) error {
	switch format {
	case "text":
		return writeString(w, summary.Comparison(c).Text())
	case "json":
		return writeJSON(w, c)
	case "markdown":
		return writeString(w, summary.Comparison(c).Markdown())
	case "html":
		return page.Comparison(w, c, "")
	case "junit":
		return comparisonSuite(c).Write(w)
	}
	return unknownFormat(format, ComparisonFormats())
}

// HistoryFormats lists the formats that [WriteHistory] takes.
func HistoryFormats() []string { return []string{"text", "json", "markdown"} }

// WriteHistory renders the trends of metrics over many runs.
func WriteHistory(w io.Writer, format string, h *compare.History) error {
	switch format {
	case "text":
		return writeString(w, summary.History(h).Text())
	case "json":
		return writeJSON(w, h)
	case "markdown":
		return writeString(w, summary.History(h).Markdown())
	}
	return unknownFormat(format, HistoryFormats())
}

// StepSummary adds a run, as Markdown, to the GitHub step summary at path.
// Pass it $GITHUB_STEP_SUMMARY: with an empty path it does nothing.
func StepSummary(path string, report *reports.Report) error {
	return appendTo(path, summary.Run(report).Markdown())
}

// ComparisonStepSummary is [StepSummary] for a comparison.
func ComparisonStepSummary(path string, c *compare.Comparison) error {
	return appendTo(path, summary.Comparison(c).Markdown())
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

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func writeString(w io.Writer, text string) error {
	_, err := io.WriteString(w, text)
	return err
}

func unknownFormat(format string, known []string) error {
	return fmt.Errorf("unknown format %q: use one of %s", format, strings.Join(known, ", "))
}
