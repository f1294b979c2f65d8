package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/plimsoll/plimsoll/internal/child"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// Exec is the `exec` step.
type Exec struct {
	Command    Command           `json:"command"    doc:"The program and its arguments, or a script for sh. A script ends at its first failing command, unless it says set +e. It runs in the scenario's folder."`
	Env        map[string]string `json:"env"        doc:"More environment variables."`
	Timeout    time.Duration     `json:"timeout"    default:"10m, and no limit in the background" doc:"How long it may take."`
	Background bool              `json:"background" doc:"Go on at once, and end the command with the run."`

	claim *claims.Claim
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
	command := n.GetFold("command")
	fromOutside := strings.Join(draft.Held(command), "")
	if strings.ContainsAny(fromOutside, "`$;&|<>()\\\"'\n*?#") {
		return command.At.Errorf("a value from outside has characters that the shell would act on: " +
			"write command as a list, or pass the value in env")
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
			c.Failf(c.Source.Of("exec", "env", key), "env cannot have %s, as the run sets it: set it inside the command", key)
		}
	}
	words := e.Command
	if len(words) == 3 && words[0] == "sh" && words[1] == "-c" {
		words = strings.Fields(words[2])
	}
	if len(words) == 0 || words[0] == "" {
		c.Failf(c.At, "exec needs a command")
		return "", nil
	}
	stateOf[declared](c).afterExec = true
	program, _, _ := strings.Cut(words[0], "=")
	e.claim = c.Claim(reports.CommandClaim, "exec "+program+" succeeds")
	return "exec " + program, e
}

// commandCount numbers the commands of a run.
type commandCount struct{ atomic.Int64 }

// Do puts neither arguments nor output into an error, and so into the report: they may hold credentials.
func (e *Exec) Do(ctx context.Context, r *Run) error {
	private, err := r.PrivateDir()
	if err != nil {
		return err
	}
	kubeconfig, err := child.WriteKubeconfig(private, r.Cluster, r.Env.Redactor())
	if err != nil {
		return err
	}
	r.Env.Redactor().AddCommand(e.Command) // the command of observe is in no file
	number := stateOf[commandCount](r).Add(1)
	logName := fmt.Sprintf("exec-%d-%s.log", number, FileNameOf(r.Env.Redactor().Text(e.program())))
	log, err := child.CreateLog(filepath.Join(cmp.Or(r.ReportDir, private), logName), r.Env.Redactor())
	if err != nil {
		return err
	}
	log.Echo = r.CommandOutput
	recordOutput(r, log.Path())

	recordEnd := r.Ledger.RecordCommand(r.Name)
	process, err := child.StartLogged(e.command(r, kubeconfig), log)
	if err != nil {
		recordEnd()
		r.Evidence.Miss(e.claim, "it did not start")
		return errors.Join(VerdictError{reports.Fail, err}, log.Close())
	}
	wait := func(ctx context.Context) error {
		defer recordEnd()
		return e.wait(ctx, r, process, log)
	}
	defer r.Client.NoteProgram()
	if e.Background {
		r.Go(UntilEnd, wait)
		return nil
	}
	if err := wait(ctx); err != nil {
		return err
	}
	return r.Processes().Settle(ctx, true) // the command may have installed webhooks
}

func (e *Exec) program() string { return filepath.Base(e.Command[0]) }

func (e *Exec) command(r *Run, kubeconfig string) *exec.Cmd {
	command := exec.Command(e.Command[0], e.Command.arguments()...)
	command.Dir = r.Dir
	command.Env = command.Environ()
	for key, value := range e.Env {
		command.Env = append(command.Env, key+"="+value)
	}
	command.Env = append(command.Env, "KUBECONFIG="+kubeconfig, "PLIMSOLL_RUN_ID="+r.ID)
	return command
}

// wait waits for the command, and closes its log.
func (e *Exec) wait(ctx context.Context, r *Run, process *child.Process, log *child.Log) error {
	err := process.WaitAtMost(ctx, e.Timeout)
	if err := log.Close(); err != nil {
		r.Logf("the log of %s is not whole: %v", e.program(), err)
	}
	endedByRun := ctx.Err() != nil && errors.Is(err, context.Cause(ctx))
	if err == nil || endedByRun && e.Background {
		r.Evidence.Meet(e.claim)
	}
	if err == nil || endedByRun {
		return ctx.Err()
	}
	r.Evidence.Miss(e.claim, err.Error())
	if r.CommandOutput == nil {
		showTail(r, log.Tail())
	}
	return VerdictError{reports.Fail, fmt.Errorf("%s: %w", e.program(), err)}
}

// recordOutput names the step's log in the report, if the log outlasts the run.
func recordOutput(r *Run, logPath string) {
	if r.ReportDir != "" {
		r.Record(func(_ *reports.Report, step *reports.Step) { step.Output = filepath.Base(logPath) })
	}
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
