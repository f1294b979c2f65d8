// Package page writes a run or a comparison as one HTML page that needs no network and no script.
package page

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
	"github.com/plimsoll/plimsoll/reports/internal/summary"
)

//go:embed *.html style.css
var files embed.FS

// head is the top of either page.
type head struct {
	Verdict   reports.Verdict
	Title     string
	Subtitle  string
	Facts     []string
	Simulated string
	Problems  []summary.Problem
	// MoreProblems counts those left off.
	MoreProblems int
	// Advice follows the problems.
	Advice string
	// Files are those beside the page.
	Files []linkGroup
}

func (h *head) setProblems(problems []summary.Problem) {
	h.Problems, h.MoreProblems = first(problems, 30)
}

func write(w io.Writer, name string, view any) error {
	functions := template.FuncMap{
		// Every name passes through one of these, which also bounds the page's size.
		"name":  func(v any) string { return layout.Clean(layout.Clip(fmt.Sprint(v), 200)) },
		"prose": func(text string) string { return layout.Clean(layout.Clip(text, 1500)) },
		"next":  func(i int) int { return i + 1 },
		// A long name may wrap between its labels.
		"splitAfter": strings.SplitAfter,
	}
	templates, err := template.New("").Funcs(functions).ParseFS(files, "*.html", "style.css")
	if err != nil {
		return err
	}
	var page bytes.Buffer
	if err := templates.ExecuteTemplate(&page, name, view); err != nil {
		return err
	}
	_, err = page.WriteTo(w)
	return err
}

// first keeps the first items, and counts the rest.
func first[T any](items []T, limit int) (kept []T, more int) {
	limit = min(max(limit, 0), len(items))
	return items[:limit], len(items) - limit
}
