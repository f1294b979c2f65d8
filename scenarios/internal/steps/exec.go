package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/plimsoll/plimsoll/internal/child"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// Exec is the `exec` step.
type Exec struct {
	Command    Command           `json:"command"    doc:"The program and its arguments, or one line for sh -c. It runs in the scenario's folder."`
	Env        map[string]string `json:"env"        doc:"More environment variables."`
	Timeout    time.Duration     `json:"timeout"    doc:"How long it may take. Default: 10m, and no limit in the background."`
	Background bool              `json:"background" doc:"Go on at once, and end the command with the run."`
}

// Command is a program and its arguments. It is never empty in a loaded scenario.
type Command []string

// DecodeNode takes a list, or one line for the shell.
func (c *Command) DecodeNode(n *userfile.Node) error {
	if n.Kind == userfile.Scalar {
		*c = Command{"sh", "-c", n.Text}
		return nil
	}
	return new(userfile.Decoder).Decode(n, (*[]string)(c))
}

func (*Exec) prepare(n *userfile.Node, draft *source.Draft) error {
	if n = n.GetFold("command"); strings.ContainsAny(strings.Join(draft.Held(n), ""), "`$;&|<>()\\\"'\n*?#") {
		return n.At.Errorf("a value from outside has characters that the shell would act on: write command as a list, or pass the value in env")
	}
	return nil
}

func (*Exec) offline() {}

// Check names the program alone, as arguments may be credentials.
func (e *Exec) Check(c *Check) (string, Action) {
	if !e.Background {
		e.Timeout = cmp.Or(e.Timeout, 10*time.Minute)
	}
	for _, key := range []string{"KUBECONFIG", "PLIMSOLL_RUN_ID"} {
		if _, set := e.Env[key]; set {
			c.Warnf(c.Source.Of("exec", "env", key), "%s has no effect, as the run sets it", key)
		}
	}
	words := e.Command
	if len(words) >= 3 && words[1] == "-c" && slices.Contains([]string{"sh", "bash", "dash", "zsh"}, filepath.Base(words[0])) && losesFailures(words[2]) {
		c.Warnf(c.Source.Of("exec", "command"), "the command has several lines, and only the last can fail the step: begin it with set -e, or with set +e if that is meant")
	}
	if len(words) == 3 && words[0] == "sh" && words[1] == "-c" {
		words = strings.Fields(words[2])
	}
	if len(words) == 0 || words[0] == "" {
		c.Failf(c.At, "exec needs a command")
		return "", nil
	}
	shared[declared](c.Memory).afterExec = true
	program, _, _ := strings.Cut(words[0], "=")
	return "exec " + program, e
}

var (
	setsErrexit = regexp.MustCompile(`(?m)^\s*set\s.*([-+][a-z]*e|errexit)`)
	comment     = regexp.MustCompile(`(?m)^\s*#.*$`)
	// continued is the end of a line whose command goes on.
	continued = regexp.MustCompile(`(\\|&&|\|)\s*\n`)
)

// losesFailures reports whether a script has a line that can fail unnoticed.
func losesFailures(script string) bool {
	statements := strings.TrimSpace(continued.ReplaceAllString(comment.ReplaceAllString(script, ""), " "))
	return strings.Contains(statements, "\n") && !setsErrexit.MatchString(script)
}

// commandCount numbers the commands of a run.
type commandCount struct{ atomic.Int64 }

// Do puts neither arguments nor output into an error, and so into the report: they may hold credentials.
func (e *Exec) Do(ctx context.Context, r *Run) error {
	number, program := shared[commandCount](&r.Memory).Add(1), filepath.Base(e.Command[0])
	private, err := r.PrivateDir()
	if err != nil {
		return err
	}
	// Each command gets a kubeconfig of its own, as it may change it.
	kubeconfig := filepath.Join(private, fmt.Sprintf("kubeconfig-%d", number))
	content, err := r.Cluster.Kubeconfig()
	if err == nil {
		err = os.WriteFile(kubeconfig, content, 0o600)
	}
	if err != nil {
		return err
	}
	file := fmt.Sprintf("exec-%d-%s.log", number, FileNameOf(program))
	output, err := os.Create(filepath.Join(cmp.Or(r.ReportDir, private), file))
	if err != nil {
		return err
	}
	if r.ReportDir != "" {
		r.Record(func(_ *reports.Report, step *reports.Step) { step.Output = file })
	}

	command := exec.Command(e.Command[0], e.Command[1:]...)
	command.Dir, command.Stdout = r.Dir, output
	if r.CommandOutput != nil {
		command.Stdout = io.MultiWriter(output, r.CommandOutput)
	}
	command.Stderr = command.Stdout
	command.Env = command.Environ()
	for key, value := range e.Env {
		command.Env = append(command.Env, key+"="+value)
	}
	command.Env = append(command.Env, "KUBECONFIG="+kubeconfig, "PLIMSOLL_RUN_ID="+r.ID)
	process, err := child.Start(command)
	if err != nil {
		return errors.Join(Judged{reports.Fail, err}, output.Close())
	}

	wait := func(ctx context.Context) error {
		defer output.Close()
		limited := ctx
		if e.Timeout > 0 {
			var cancel context.CancelFunc
			limited, cancel = context.WithTimeoutCause(ctx, e.Timeout, fmt.Errorf("still running after %s", e.Timeout))
			defer cancel()
		}
		err := process.Wait(limited)
		if err == nil || ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
			return ctx.Err()
		}
		if r.CommandOutput == nil {
			showTail(r, child.Tail(output.Name()))
		}
		return Judged{reports.Fail, fmt.Errorf("%s: %w", program, err)}
	}
	if !e.Background {
		if err := wait(ctx); err != nil {
			return err
		}
		return r.Processes().Settle(ctx, true) // the command may have installed webhooks
	}
	r.Go(UntilEnd, wait)
	return nil
}

func showTail(r *Run, lines []string) {
	for _, line := range lines {
		r.Logf("  | %s", line)
	}
}

// FileNameOf makes a short, portable file name of a user's text.
func FileNameOf(text string) string {
	words := strings.FieldsFunc(text, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
	name := []rune(strings.Join(words, "-"))
	return string(name[:min(len(name), 48)])
}
