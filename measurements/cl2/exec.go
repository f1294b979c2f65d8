package cl2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/child"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

const execName = "Exec"

var (
	attemptsMetric = framework.MetricInfo{Name: "attempts", Unit: reports.Count, Better: reports.Lower, Doc: "How often the command was run."}
	durationMetric = framework.MetricInfo{Name: "duration", Unit: reports.Seconds, Better: reports.Lower, Doc: "How long the last attempt took."}
)

type execConfig struct {
	Command      []string       `json:"command"      doc:"The program and its arguments, with $VARIABLES expanded and no shell. Required."`
	Timeout      time.Duration  `json:"timeout"      doc:"For each attempt. Default: 1h."`
	Retries      int            `json:"retries"      doc:"Attempts in all. Default: 1."`
	BackoffDelay *time.Duration `json:"backoffDelay" doc:"Between attempts. Default: 1s."`
	StreamOutput bool           `json:"streamOutput" doc:"No effect: output is kept beside the report."`
}

func (c execConfig) Validate() error {
	err := errors.Join(selection.NotNegative("timeout", c.Timeout), selection.NotNegative("retries", c.Retries),
		selection.NotNegative("backoffDelay", ptr.Deref(c.BackoffDelay, 0)))
	if len(c.Command) == 0 || c.Command[0] == "" {
		err = errors.Join(err, errors.New("command is required"))
	}
	return err
}

func execMethod() framework.Method {
	return framework.Define(framework.Method{
		Name: execName, Summary: "Runs a local command, with KUBECONFIG set to the step's cluster.",
		PassRule: "An attempt exits with 0 within the timeout.",
		Metrics:  []framework.MetricInfo{attemptsMetric, durationMetric}, SingleCall: true,
	}, func(config execConfig) *command { return &command{config: config} })
}

type command struct {
	config execConfig
	env    *framework.Env
}

func (m *command) Start(_ context.Context, env *framework.Env) error {
	if m.env = env; env.Options().Cluster == nil {
		return errors.New("the environment has no cluster to make a kubeconfig of")
	}
	return nil
}

// Gather puts neither arguments nor output in the result: they may hold credentials.
func (m *command) Gather(ctx context.Context) (reports.Result, error) {
	r, options := reports.Result{Method: execName}, m.env.Options()
	private, err := os.MkdirTemp(options.PrivateDir, "plimsoll-exec-")
	if err != nil {
		return r, err
	}
	defer os.RemoveAll(private)
	kubeconfig := filepath.Join(private, "kubeconfig")
	content, err := options.Cluster.Kubeconfig()
	if err == nil {
		err = os.WriteFile(kubeconfig, content, 0o600)
	}
	if err != nil {
		return r, err
	}
	output, err := os.CreateTemp(cmp.Or(options.OutputDir, private), "exec-*.log")
	if err != nil {
		return r, err
	}
	defer output.Close()
	if options.OutputDir != "" {
		r.Notes = append(r.Notes, "output: "+filepath.Base(output.Name()))
	}

	attempts, took := 0, time.Duration(0)
	for {
		began := m.env.Now()
		err = m.attempt(ctx, kubeconfig, output)
		attempts, took = attempts+1, m.env.Now().Sub(began)
		if err == nil || attempts >= m.config.Retries || pause(ctx, m.env, ptr.Deref(m.config.BackoffDelay, time.Second)) != nil {
			break
		}
	}
	r.Add(attemptsMetric.Of(float64(attempts), 1), durationMetric.Of(took.Seconds(), 1))
	switch {
	case err == nil:
		r.Decide("", reports.Pass, "")
	case ctx.Err() != nil:
		r.Doubt(fmt.Sprintf("cut short: %v", context.Cause(ctx)))
	default:
		r.Decide("", reports.Fail, fmt.Sprintf("%s: %v", filepath.Base(m.config.Command[0]), err))
	}
	return r, nil
}

func (m *command) attempt(ctx context.Context, kubeconfig string, output *os.File) error {
	lookUp := func(name string) string {
		if name == "KUBECONFIG" {
			return kubeconfig
		}
		return os.Getenv(name)
	}
	args := make([]string, len(m.config.Command))
	for i, arg := range m.config.Command {
		args[i] = os.Expand(arg, lookUp)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Environ(), "KUBECONFIG="+kubeconfig), output, output
	process, err := child.Start(cmd)
	if err != nil {
		return err
	}
	limit := cmp.Or(m.config.Timeout, time.Hour)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("still running after %v", limit))
	defer cancel()
	return process.Wait(ctx)
}
