package runner

import (
	"fmt"
	"sync"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
)

// console tells the caller what the run is doing, one redacted line at a time.
type console struct {
	log, status func(line string)
	redactor    *redact.Redactor
	mu          sync.Mutex
}

// Logf says what has happened.
func (c *console) Logf(format string, args ...any) { c.print(c.log, fmt.Sprintf(format, args...)) }

// Statusf says what is going on.
func (c *console) Statusf(format string, args ...any) {
	c.print(c.status, fmt.Sprintf(format, args...))
}

func (c *console) logLine(line string) { c.print(c.log, line) }

func (c *console) logFinding(found reports.Finding) { c.Logf("%s  %s", found.Verdict, found.Reason) }

func (c *console) print(listener func(string), line string) {
	if listener == nil {
		return
	}
	line = c.redactor.Text(line)
	c.mu.Lock()
	defer c.mu.Unlock()
	listener(line)
}
