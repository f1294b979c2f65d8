package cl2

import (
	"context"
	"errors"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/census"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/reports"
)

const execName = "Exec"

var (
	attemptsMetric = framework.MetricInfo{
		Name: "attempts", Unit: reports.Count, Better: reports.Lower,
		Doc: "How often the command was run.",
	}
	durationMetric = framework.MetricInfo{
		Name: "duration", Unit: reports.Seconds, Better: reports.Lower,
		Doc: "How long the last attempt took.",
	}
)

type execConfig struct {
	Command      []string       `json:"command"      doc:"The program and its arguments, with $VARIABLES expanded and no shell. Required." recorded:"no" command:"true"`
	Timeout      time.Duration  `json:"timeout"      default:"1h" doc:"For each attempt." min:"0"`
	Retries      int            `json:"retries"      default:"1" doc:"Attempts in all." min:"0"`
	BackoffDelay *time.Duration `json:"backoffDelay" default:"1s" doc:"Between attempts." min:"0"`
	StreamOutput bool           `json:"streamOutput" doc:"No effect: output is kept beside the report."`
}

func (c execConfig) Validate() error {
	err := params.Validate(c)
	if len(c.Command) == 0 || c.Command[0] == "" {
		err = errors.Join(err, errors.New("command is required"))
	}
	return err
}

func (execConfig) Needs() framework.Needs { return framework.Needs{RunsCommand: true} }

func execMethod() framework.Method {
	return fold.Define(framework.Method{
		Name: execName, Summary: "Runs a local command, with KUBECONFIG set to the step's cluster.",
		PassRule: "An attempt exits with 0 within the timeout.",
		Metrics:  []framework.MetricInfo{attemptsMetric, durationMetric}, SingleCall: true,
	}, blank[command])
}

// execution has neither arguments nor output: they may hold credentials.
type execution struct {
	Attempts     int
	Seconds      float64
	Log, Failure string
}

type command struct{ sources *fold.Sources }

func (m *command) Attach(sources *fold.Sources, _ execConfig) error {
	m.sources = sources
	return nil
}

func (*command) Write(*fold.Sheet, execConfig) {}

func (m *command) Wait(config execConfig) fold.Wait {
	var ran *fold.Reading[execution]
	env := m.sources.Env()
	run := func(ctx context.Context) (execution, error) { return execute(ctx, env, config) }
	cancel := fold.Ask(m.sources, run, func(reading fold.Reading[execution]) { ran = &reading })
	return fold.Wait{
		Patience: time.Hour, // the attempts bound their own time
		Done:     func() bool { return ran != nil },
		Write: func(sheet *fold.Sheet) {
			cancel()
			writeExecution(sheet, ran)
		},
	}
}

func writeExecution(sheet *fold.Sheet, ran *fold.Reading[execution]) {
	switch {
	case ran == nil:
		sheet.Doubt("the command was cut short")
	case ran.Err != nil:
		sheet.Doubt(ran.Err.Error())
	default:
		sheet.Given(attemptsMetric.Of(float64(ran.Value.Attempts), 1), durationMetric.Of(ran.Value.Seconds, 1))
		if ran.Value.Log != "" {
			sheet.Notef("output: %s", ran.Value.Log)
		}
		census.Forbid(sheet, "", ran.Value.Failure, true)
	}
}
