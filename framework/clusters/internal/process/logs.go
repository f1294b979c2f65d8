package process

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/internal/ownfile"
)

// LogTail returns a clause that quotes the end of a program's log.
func (g *Group) LogTail(name string) string {
	f, err := os.Open(g.file(name, ".log"))
	if err != nil {
		return "it left no log"
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && time.Since(info.ModTime()) > 30*time.Second {
		return "it logged nothing at the time"
	}
	_, _ = f.Seek(-4096, io.SeekEnd) // a shorter log is read from its start
	data, _ := io.ReadAll(f)
	if len(bytes.TrimSpace(data)) == 0 {
		return "its log is empty"
	}
	return "its log ends:" + lastLines(data)
}

func lastLines(output []byte) string {
	lines := strings.Split(strings.ToValidUTF8(strings.TrimSpace(string(output)), "?"), "\n")
	var quoted strings.Builder
	for _, line := range lines[max(0, len(lines)-5):] {
		fmt.Fprintf(&quoted, "\n  %.400s", line)
	}
	return quoted.String()
}

// CopyLogs copies every program's log into dir.
func (g *Group) CopyLogs(dir string) error {
	entries, err := os.ReadDir(g.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".log" {
			if err := copyFile(filepath.Join(g.dir, entry.Name()), filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := ownfile.Create(to, ownfile.Private)
	if err != nil {
		return err
	}
	if _, err := io.Copy(out, in); err != nil {
		_ = out.Close()
		return err
	}
	return out.Close()
}
