package cli

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios"
)

const enablePrometheus, monitorsPath = "enable-prometheus-server", "prometheus-additional-monitors-path"

// registerPrometheus adds the flags that decide what is skipped, which validate takes as a run does.
func registerPrometheus(flags *pflag.FlagSet, load *scenarios.LoadOptions, run *scenarios.RunOptions) {
	flags.BoolVar(&run.Prometheus, "prometheus", false, "start a Prometheus on this machine for the run's queries")
	flags.BoolVar(&run.Prometheus, enablePrometheus, false, "ClusterLoader2's name for --prometheus")
	flags.StringVar(&load.Monitors, monitorsPath, "", "a folder of ServiceMonitors, PodMonitors and PrometheusRules for it")
	flags.DurationVar(&run.PrometheusInterval, "prometheus-interval", 0,
		"the time between its scrapes, and the most that one may take (default: 5s)")
	flags.StringVar(&run.PrometheusURL, "prometheus-url", "",
		"the server that Prometheus queries go to, in place of one that the run starts")
	flags.StringSliceVar(&run.AllowSkip, "allow-skip", nil, "methods whose limits may be skipped without making the run inconclusive")
}

// checkPrometheus refuses bad values of the Prometheus flags, and adds a warning for each flag that has no effect.
func checkPrometheus(load *scenarios.LoadOptions, run scenarios.RunOptions, methods []framework.Method) error {
	if run.PrometheusURL != "" {
		if u, err := url.Parse(run.PrometheusURL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return errors.New("--prometheus-url must start with http:// or https://, and name a host")
		}
	}
	var names []string
	for _, method := range methods {
		names = append(names, method.Name)
	}
	for _, name := range run.AllowSkip {
		if !slices.Contains(names, name) {
			return fmt.Errorf("--allow-skip has %q, which is no method%s", name, userfile.Hint(name, names))
		}
	}
	if (load.Monitors != "" || run.PrometheusInterval != 0) && (!run.Prometheus || run.PrometheusURL != "") {
		warning := "--" + monitorsPath + " and --prometheus-interval are ignored: the run starts no Prometheus"
		load.Warnings = append(slices.Clip(load.Warnings), warning)
		load.Monitors = ""
	}
	return nil
}

// readPrometheusVariables lets ClusterLoader2's environment variables stand in for absent flags.
func (f *runFlags) readPrometheusVariables(flags *pflag.FlagSet) error {
	if !flags.Changed(monitorsPath) {
		f.load.Monitors = os.Getenv("PROMETHEUS_ADDITIONAL_MONITORS_PATH")
	}
	hasFlag := flags.Changed(enablePrometheus) || flags.Changed("prometheus")
	return readBoolVariable("ENABLE_PROMETHEUS_SERVER", &f.run.Prometheus, hasFlag)
}
