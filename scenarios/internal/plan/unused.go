package plan

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// checkUnused names what the file or the flags say, and the plan makes no use of.
// A ClusterLoader2 config declares all that any of its switches needs, so less is said of one.
func (l *loader) checkUnused() {
	f := l.file
	l.CheckSettings()
	for _, name := range l.options.SkipSteps {
		if !slices.Contains(l.leftOut, name) {
			l.Warn(fmt.Errorf("--skip-steps %s matches no step", name))
		}
	}
	if !l.Strict {
		return
	}
	for _, set := range f.TuningSets {
		if !set.Used() && len(l.leftOut) == 0 {
			l.Warnf(set.At, "no phase uses the tuning set %s", set.Name)
		}
	}
	if f.ChaosMonkey.NodeFailure == nil && len(f.ChaosMonkey.ExcludedNodes) > 0 {
		l.Failf(l.keyAt("chaosMonkey"), "excludedNodes has no effect without nodeFailure")
	}
}

// unusedClusterSettings names the settings of a cluster that its provider does not take.
func unusedClusterSettings(written clusters.Spec, provider string) []error {
	var unused []error
	spec := reflect.ValueOf(&written)
	for _, field := range userfile.Fields(spec.Type().Elem()) {
		providers, restricted := spec.Type().Elem().FieldByIndex(field.Index).Tag.Lookup("providers")
		taken := !restricted || slices.Contains(strings.Split(providers, ","), provider)
		if !taken && !field.In(spec).IsZero() {
			unused = append(unused, fmt.Errorf("%s has no effect, as the cluster is %s", field.Key, provider))
		}
	}
	return unused
}
