package framework_test

import (
	"context"
	"fmt"
	"os"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

type dumpsConfig struct {
	Dir string `json:"dir" doc:"The folder that crash dumps go to."`
}

var dumpCount = framework.MetricInfo{Name: "dumps", Unit: reports.Count, Better: reports.Lower, Exact: true}

// dumps counts the files in a folder. It watches nothing, so it need not be a fold.
type dumps struct{ dir string }

func (d *dumps) Start(context.Context, *framework.Env) error { return nil }

func (d *dumps) Gather(context.Context) (reports.Result, error) {
	var result reports.Result
	files, err := os.ReadDir(d.dir)
	if err != nil {
		result.Doubt("the dumps cannot be listed")
		return result, nil
	}
	result.Add(dumpCount.Of(float64(len(files)), 1))
	if len(files) > 0 {
		result.Decide(dumpCount.Name, reports.Fail, "found "+files[0].Name())
	} else {
		result.Decide(dumpCount.Name, reports.Pass, "")
	}
	return result, nil
}

func ExampleDefine() {
	method := framework.Define(
		framework.Method{Name: "CrashDumps", PassRule: "There is no dump.", Metrics: []framework.MetricInfo{dumpCount}},
		func(config dumpsConfig) *dumps { return &dumps{dir: config.Dir} },
	)

	// Pass the method to cli.Main or scenarios.Load. For each mention in a scenario, they do this:
	params, err := method.Bind(framework.FromConfig(dumpsConfig{Dir: "no-such-folder"}))
	if err != nil {
		panic(err)
	}
	result, err := params.New().Gather(context.Background())
	fmt.Println(result.Verdict, result.Reason, err)
	// Output: inconclusive the dumps cannot be listed <nil>
}
