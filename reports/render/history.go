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
		for _, e := range h.Entries {
			fmt.Fprintf(&text, "\n%10.3fs  %-6s  %s", e.At.Sub(run.Started).Seconds(), e.What, layout.Clean(e.Text))
		}
		blocks = append(blocks, text.String()+"\n")
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n"))
	return err
}
