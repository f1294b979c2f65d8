package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/term"

	"github.com/plimsoll/plimsoll/internal/redact"
)

const (
	redrawEvery = 250 * time.Millisecond
	// heartbeatEvery keeps a long step from looking hung in a CI log.
	heartbeatEvery = 30 * time.Second
	eraseLine      = "\r\x1b[K"
)

// progress prints what has happened as plain lines. On a terminal it also keeps a last line that says what is going on.
type progress struct {
	out      io.Writer
	redactor *redact.Redactor
	began    time.Time
	// width is nil unless the last line can be redrawn.
	width func() int

	mu      sync.Mutex
	status  string
	printed time.Time
	stopped chan struct{}
	ticking sync.WaitGroup
}

// startProgress starts to show progress on out. Pass false for redraw if others write there too:
// their output would run into the redrawn line.
func startProgress(out io.Writer, redactor *redact.Redactor, redraw bool) *progress {
	p := &progress{out: out, redactor: redactor, began: time.Now(), printed: time.Now(), stopped: make(chan struct{})}
	every := heartbeatEvery / 6
	if file, isFile := out.(*os.File); isFile && redraw && isInteractive(file) {
		every = redrawEvery
		p.width = func() int {
			if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
				return width
			}
			return 80
		}
	}
	p.ticking.Go(func() {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				p.tick()
			case <-p.stopped:
				return
			}
		}
	})
	return p
}

func isInteractive(file *os.File) bool {
	return term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" && os.Getenv("CI") == ""
}

func (p *progress) log(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.print(p.redactor.Text(line))
	p.draw()
}

// Write passes a command's output through, without tearing a line of progress. The run has redacted that output.
func (p *progress) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = p.out.Write(data) // a closed terminal is no failure of the command
	return len(data), nil
}

func (p *progress) setStatus(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.status = p.redactor.Text(line)
	p.draw()
}

func (p *progress) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.width == nil && p.status != "" && time.Since(p.printed) >= heartbeatEvery {
		p.print("... " + p.status)
	}
	p.draw()
}

func (p *progress) stop() {
	close(p.stopped)
	p.ticking.Wait()
	p.setStatus("")
}

func (p *progress) print(line string) {
	if p.width != nil {
		fmt.Fprint(p.out, eraseLine)
	}
	fmt.Fprintln(p.out, p.stamped(line))
	p.printed = time.Now()
}

func (p *progress) draw() {
	if p.width == nil {
		return
	}
	var line []rune
	if p.status != "" {
		line = []rune(p.stamped("... " + p.status))
	}
	fmt.Fprint(p.out, eraseLine, string(line[:min(len(line), p.width()-1)]))
}

// stamped puts the time before a line. It also blanks control characters, so that a name
// can neither move the cursor nor start a line of its own, which CI might take for a command.
func (p *progress) stamped(line string) string {
	line = strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, line)
	return fmt.Sprintf("[%6.1fs] %s", time.Since(p.began).Seconds(), line)
}
