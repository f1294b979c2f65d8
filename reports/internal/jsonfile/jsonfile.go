// Package jsonfile reads the files that hold results, and says in plain words what is wrong with one.
package jsonfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

const (
	// MaxReportBytes is the size of the largest report that Plimsoll writes, and so of the largest that it reads.
	MaxReportBytes = 1 << 30
	// maxOtherBytes limits any other file, so that one which was named by mistake is refused unread.
	maxOtherBytes = 64 << 20
)

// reportStart matches how Plimsoll begins a report.
var reportStart = regexp.MustCompile(`^\s*\{\s*"schemaVersion"`)

// Read returns a file's text as UTF-8. Its errors name the file.
func Read(path string) ([]byte, error) {
	if isLargeReport(path) {
		return userfile.ReadUpTo(path, MaxReportBytes)
	}
	return userfile.ReadUpTo(path, maxOtherBytes)
}

func isLargeReport(path string) bool {
	info, err := os.Stat(path)
	if err != nil || info.Size() <= maxOtherBytes {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 64)
	_, err = io.ReadFull(file, start)
	return err == nil && reportStart.Match(start)
}

// Unmarshal is json.Unmarshal with errors that give the file, the line and the cause.
func Unmarshal(path string, data []byte, into any) error {
	err := json.Unmarshal(data, into)
	if err == nil {
		return nil
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return fmt.Errorf("%s: the file is empty", path)
	}
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n")) }
	if syntax, ok := errs.As[*json.SyntaxError](err); ok {
		// Only a decoder tells an early end from other mistakes.
		early := json.NewDecoder(bytes.NewReader(bytes.TrimRight(data, "\x00\r\n"))).Decode(new(json.RawMessage))
		if errors.Is(early, io.ErrUnexpectedEOF) {
			return fmt.Errorf("%s:%d: the file is truncated: its JSON ends early", path, line(syntax.Offset))
		}
		return fmt.Errorf("%s:%d: not valid JSON: %w", path, line(syntax.Offset), err)
	}
	if wrong, ok := errs.As[*json.UnmarshalTypeError](err); ok {
		field := cmp.Or(embeddedName.ReplaceAllString(wrong.Field, ""), "the file")
		return fmt.Errorf("%s:%d: %s should hold %s, but holds JSON %s", path, line(wrong.Offset), field, kind(wrong.Type), wrong.Value)
	}
	if wrong, ok := errs.As[*time.ParseError](err); ok {
		at := int64(max(bytes.Index(data, []byte(wrong.Value)), 0))
		return fmt.Errorf("%s:%d: the time %q is not written like 2026-03-01T12:00:00Z", path, line(at), wrong.Value)
	}
	return fmt.Errorf("%s: %w", path, err)
}

// embeddedName matches the Go name of an embedded struct in a field's path, which is no key of the file.
var embeddedName = regexp.MustCompile(`\b[A-Z]\w*\.`)

func kind(t reflect.Type) string {
	switch name := t.Kind().String(); {
	case name == "struct" || name == "map":
		return "an object"
	case name == "slice" || name == "array":
		return "a list"
	case strings.HasPrefix(name, "int"):
		return "a whole number"
	case strings.HasPrefix(name, "float"):
		return "a number"
	default:
		return "a " + name
	}
}
