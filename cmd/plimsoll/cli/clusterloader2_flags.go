package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

// loaderFlags are ClusterLoader2's flags, on top of those of run.
type loaderFlags struct {
	runFlags
	configs          []string
	suite, provider  string
	dryRun           bool
	deleteNamespaces bool
}

func (f *loaderFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVar(&f.configs, "testconfig", nil, "a test to run (repeatable)")
	flags.StringVar(&f.suite, "testsuite", "", "a file that lists tests, in place of --testconfig")
	flags.StringArrayVar(&f.load.Overrides, "testoverrides", nil, "a YAML file of template variables (repeatable)")
	flags.StringVar(&f.provider, "provider", "", "not needed: the kubeconfig says where the cluster is")
	flags.BoolVar(&f.load.Cluster.InCluster, "run-from-cluster", false, "use the cluster that this pod runs in")
	flags.StringVar(&f.load.ImageRegistry, "registry-k8s-repo", "", "the templates' .ImageRegistry (default: registry.k8s.io)")
	flags.StringArrayVar(&f.load.SkipSteps, "skip-steps", nil, "the name of a step to leave out (repeatable)")
	flags.StringArrayVar(&f.load.Overwrite, "overwrite-test-config", nil,
		"a setting such as Namespace.Prefix=x, which replaces the file's (repeatable)")
	flags.BoolVar(&f.deleteNamespaces, "delete-automanaged-namespaces", true, "delete the test's namespaces after it")
	flags.BoolVar(&f.dryRun, "dry-run", false, "check the tests and write them expanded, and run nothing")
	f.runFlags.register(command)
	// Both names add to one list, in the order given.
	flags.Lookup("overrides").Value = flags.Lookup("testoverrides").Value
}

// readEnvironment lets ClusterLoader2's environment variables stand in for absent flags, and checks the outcome.
func (f *loaderFlags) readEnvironment(flags *pflag.FlagSet) error {
	if (len(f.configs) > 0) == (f.suite != "") {
		return errors.New("give either --testconfig or --testsuite")
	}
	if !flags.Changed("registry-k8s-repo") {
		f.load.ImageRegistry = os.Getenv("REGISTRY_K8S_REPO")
	}
	for _, variable := range []string{"NODE_PRELOAD_IMAGES", "K8S_CLIENTS_NUMBER", "DELETE_STALE_NAMESPACES"} {
		if os.Getenv(variable) != "" {
			flag := strings.ReplaceAll(strings.ToLower(variable), "_", "-")
			f.load.Warnings = append(f.load.Warnings, variable+" is ignored: "+whyIgnored(flag))
		}
	}
	return cmp.Or(f.readClusterVariables(flags), f.readNamespaceVariable(flags), f.readPrometheusVariables(flags))
}

// namesCluster reports whether a flag or a variable has said which cluster to use or to make.
func (f *loaderFlags) namesCluster() bool {
	return f.load.Cluster.NamesExisting() || f.load.Cluster.Provider != ""
}

func (f *loaderFlags) readClusterVariables(flags *pflag.FlagSet) error {
	cluster := &f.load.Cluster
	if text := os.Getenv("NUM_NODES"); text != "" && !flags.Changed("nodes") {
		nodes, err := strconv.Atoi(text)
		if err != nil {
			return fmt.Errorf("NUM_NODES is %q, which is not a number", text)
		}
		cluster.Nodes = nodes
	}
	if err := readBoolVariable("RUN_FROM_CLUSTER", &cluster.InCluster, flags.Changed("run-from-cluster") || f.namesCluster()); err != nil {
		return err
	}
	if !f.namesCluster() {
		cluster.Kubeconfig = os.Getenv("KUBECONFIG")
	}
	// A test that was meant for a cluster somewhere must not pass on a simulated one.
	provider := cmp.Or(f.provider, os.Getenv("PROVIDER"))
	if !f.dryRun && !f.namesCluster() && provider != "" && provider != clusters.Local {
		return fmt.Errorf("the provider is %s, but there is no --kubeconfig: "+
			"give one, or --cluster local or --cluster kind to have a cluster made", provider)
	}
	return nil
}

func (f *loaderFlags) readNamespaceVariable(flags *pflag.FlagSet) error {
	hasFlag := flags.Changed("delete-automanaged-namespaces")
	if err := readBoolVariable("DELETE_AUTOMANAGED_NAMESPACES", &f.deleteNamespaces, hasFlag); err != nil {
		return err
	}
	// The variable can keep namespaces, but only the flag deletes those that the file keeps.
	if hasFlag || !f.deleteNamespaces {
		f.load.Overwrite = append(f.load.Overwrite, "Namespace.DeleteAutomanagedNamespaces="+strconv.FormatBool(f.deleteNamespaces))
	}
	return nil
}

// readBoolVariable sets a value from an environment variable, unless a flag has decided it.
func readBoolVariable(variable string, value *bool, decided bool) error {
	text := os.Getenv(variable)
	if text == "" || decided {
		return nil
	}
	on, err := strconv.ParseBool(text)
	if err != nil {
		return fmt.Errorf("%s is %q, which is neither true nor false", variable, text)
	}
	*value = on
	return nil
}

// isLoaderCall reports whether the arguments are ClusterLoader2's: no subcommand, and a test to run.
func isLoaderCall(args []string) bool {
	return len(args) > 0 && strings.HasPrefix(args[0], "-") && slices.ContainsFunc(args, func(arg string) bool {
		name := flagName(arg)
		return name == "testconfig" || name == "testsuite"
	})
}

// flagName returns nothing for an argument that is not a flag.
func flagName(arg string) string {
	if !strings.HasPrefix(arg, "-") {
		return ""
	}
	name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	return strings.ReplaceAll(name, "_", "-")
}

// withoutForeignFlags drops the flags that mean nothing here, with their values, and returns a warning for each.
// It refuses a flag that may be meant to choose the cluster, or to set a limit or have one judged.
func withoutForeignFlags(flags *pflag.FlagSet, args []string) (kept, warnings []string, err error) {
	for i := 0; i < len(args); i++ {
		name := flagName(args[i])
		_, value, hasValue := strings.Cut(args[i], "=")
		known := flags.Lookup(name)
		if len(name) == 1 {
			known = flags.ShorthandLookup(name)
		}
		switch {
		case name == "":
			kept = append(kept, args[i])
		case known != nil && hasValue:
			kept = append(kept, "--"+known.Name+"="+value)
		case known != nil:
			kept = append(kept, "--"+known.Name)
			takesValue := known.NoOptDefVal == ""
			if takesValue && i+1 < len(args) {
				i++
				kept = append(kept, args[i])
			}
		default:
			if err := checkIgnorable(flags, name); err != nil {
				return nil, nil, err
			}
			if !hasValue && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				i++
			}
			warnings = append(warnings, fmt.Sprintf("--%s is ignored: %s", name, whyIgnored(name)))
		}
	}
	return kept, warnings, nil
}

// nearestFlag returns the flag that name seems to misspell, or nothing.
var (
	// prometheusSetup matches ClusterLoader2's flags for the Prometheus that it deploys. A limit that lacks its data is unmet.
	prometheusSetup = regexp.MustCompile(`^(prometheus-|tear-down-prometheus-|experimental-)`)
	// aboutLimits matches the other flags that could hold a limit, or decide whether one is judged.
	aboutLimits = regexp.MustCompile(`overrid|overwrite|prometheus|threshold|violation|expect|measure|^test|^cl2|^set|^var`)
)

func checkIgnorable(flags *pflag.FlagSet, name string) error {
	lower := strings.ToLower(name)
	meant := ""
	flags.VisitAll(func(flag *pflag.Flag) {
		isMisspelt := levenshtein.ComputeDistance(lower, flag.Name) <= min(2, len(name)/4)
		isCutShort := len(lower) > len(flag.Name)/2 && strings.HasPrefix(flag.Name, lower)
		if isMisspelt || isCutShort && meant == "" {
			meant = flag.Name
		}
	})
	switch {
	case meant != "":
		return fmt.Errorf("unknown flag --%s; did you mean --%s?", name, meant)
	case aboutLimits.MatchString(lower) && !prometheusSetup.MatchString(lower):
		return fmt.Errorf("unknown flag --%s: it is not ignored, as a limit may depend on it (see plimsoll --testconfig=FILE --help)", name)
	}
	return nil
}

func whyIgnored(name string) string {
	switch {
	case strings.Contains(name, "prometheus"):
		return "Prometheus runs on this machine, ends with the run, and scrapes what the queries need"
	case strings.HasPrefix(name, "master"):
		return "Plimsoll reaches the control plane only through its API"
	case name == "enable-exec-service":
		return "Plimsoll runs no helper pods"
	case name == "delete-stale-namespaces":
		return "they may be another run's; use plimsoll cleanup"
	case name == "node-preload-images":
		return "no image is preloaded, so pulls count toward start-up times"
	case name == "k8s-clients-number":
		return "only the tuning set limits the rate of requests"
	case strings.HasPrefix(name, "worker"):
		return "only plimsoll run has workers"
	default:
		return "it has no meaning in Plimsoll"
	}
}
