package process

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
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
	if err := os.MkdirAll(dir, 0o750); err != nil {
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
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	if _, err := io.Copy(out, in); err != nil {
		_ = out.Close()
		return err
	}
	return out.Close()
}

// Run runs a command to its end. It and its children are killed when ctx or this process ends.
// An error quotes the end of its output.
func Run(ctx context.Context, cmd *exec.Cmd) error {
	leash, err := newLeash("")
	if err != nil {
		return err
	}
	defer leash.Release()
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	leash.Hold(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, leash.Release)()
	switch err := cmd.Wait(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return fmt.Errorf("%s: %w:%s", filepath.Base(cmd.Path), err, lastLines(output.Bytes()))
	}
}
