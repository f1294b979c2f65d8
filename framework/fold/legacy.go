package fold

import (
	"context"
	"io"
	"reflect"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/reports"
)

type Call struct {
	Method  framework.Method
	Cluster string
	Config  any
}

func (c Call) spec() engine.Spec {
	params, _ := c.Method.Bind(framework.ParamSource{Decode: func(into any) error {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(c.Config).Elem())
		return nil
	}})
	return engine.Spec{Method: c.Method, Cluster: c.Cluster, Params: params}
}

func Start(ctx context.Context, env *framework.Env, call Call) (*engine.Running, error) {
	return engine.Start(ctx, env, call.spec())
}

type Request struct {
	Expect  []reports.Expectation
	Running *engine.Running
	Config  any
}

type Outcome struct {
	Result reports.Result
	Final  func(context.Context) reports.Result
}

func Gather(ctx context.Context, others func(), requests ...Request) (outcomes []Outcome) {
	var all []engine.Request
	for _, r := range requests {
		all = append(all, engine.Request{Running: r.Running, Expect: r.Expect})
	}
	for _, r := range engine.Gather(ctx, others, all...) {
		o := Outcome{Result: r.Result}
		if r.Pending != nil {
			o.Final = r.Pending.Resolve
		}
		outcomes = append(outcomes, o)
	}
	return outcomes
}

type Replay struct{ Added []Call }

func (r Replay) Run(ctx context.Context, file io.ReadSeeker, report *reports.Report) (engine.Replayed, error) {
	return engine.Replay{Added: []engine.Spec{r.Added[0].spec()}}.Run(ctx, file, report)
}
