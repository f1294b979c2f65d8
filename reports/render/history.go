package render

import (
	"fmt"
	"io"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
)

// Histories writes the histories of objects as text, with times since the start of their run.
func Histories(w io.Writer, run reports.Run, histories []reports.History) error {
	var blocks []string
	for _, h := range histories {
		var text strings.Builder
		text.WriteString(layout.Clean(h.Object.String()))
		if len(run.Clusters) > 1 {
			text.WriteString(" on " + layout.Clean(h.Object.Cluster))
		}
		width := len("change")
		for _, e := range h.Entries {
			width = max(width, len(e.What))
		}
		for _, e := range h.Entries {
			fmt.Fprintf(&text, "\n%10.3fs  %-*s  %s", e.At.Sub(run.Started).Seconds(), width, e.What, layout.Clean(e.Text))
		}
		blocks = append(blocks, text.String()+"\n")
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n"))
	return err
}
