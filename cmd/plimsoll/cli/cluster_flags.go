package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// registerSettings adds the flags for what a new cluster serves and which nodes it has.
func registerSettings(command *cobra.Command, spec *clusters.Spec) {
	flags := command.Flags()
	flags.Func("feature-gates", "Kubernetes' feature gates, as `NAME=true,NAME=false`", func(text string) error {
		return parseSwitches(text, &spec.FeatureGates, func(on bool) bool { return on })
	})
	flags.Func("runtime-config", "APIs to turn on or off, as `GROUP/VERSION=true`", func(text string) error {
		return parseSwitches(text, &spec.RuntimeConfig, strconv.FormatBool)
	})
	const nodeGroupUsage = "more simulated nodes, as `YAML` such as '{name: gpu, count: 4, labels: {pool: gpu}}'; may be repeated"
	flags.Func("node-group", nodeGroupUsage, func(text string) error {
		var group clusters.NodeGroup
		err := userfile.Decode("--node-group", []byte(text), &group)
		spec.NodeGroups = append(spec.NodeGroups, group)
		return errors.Join(err, spec.Validate())
	})
}

// parseSwitches reads NAME=BOOL,NAME=BOOL into a map. A bare NAME is on.
func parseSwitches[V any](text string, into *map[string]V, convert func(on bool) V) error {
	if *into == nil {
		*into = map[string]V{}
	}
	for entry := range strings.SplitSeq(text, ",") {
		name, value, given := strings.Cut(strings.TrimSpace(entry), "=")
		on, err := strconv.ParseBool(value)
		if name == "" || given && err != nil {
			return fmt.Errorf("%q is not NAME=true or NAME=false", entry)
		}
		(*into)[name] = convert(on || !given)
	}
	return nil
}
