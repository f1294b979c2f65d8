package child

import (
	"io"
	"os"
	"strings"
)

// The most of a failed command's output that is shown.
const tailBytes, tailLines = 2048, 10

// Tail returns the last lines of a command's log, or as much of them as can be read.
func Tail(path string) []string {
	log, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer log.Close()
	_, _ = log.Seek(-tailBytes, io.SeekEnd) // a shorter log is read from its start
	tail, _ := io.ReadAll(io.LimitReader(log, tailBytes))
	lines := strings.FieldsFunc(string(tail), func(c rune) bool { return c == '\n' || c == '\r' })
	return lines[max(len(lines)-tailLines, 0):]
}
