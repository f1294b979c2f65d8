package format

import (
	"cmp"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// MaxNamespaces is the most namespaces that a scenario makes, or a phase acts in.
const MaxNamespaces = 100_000

// resolve checks the decoded file, fills in its defaults and builds the scenario.
func (l *loader) resolve() {
	s, f := l.scenario, l.scenario.file
	l.resolveClusters()
	l.resolveNamespaces()
	l.resolveTuningSets()
	s.Name, s.Description, s.Requires = f.Name, strings.TrimSpace(f.Description), f.Requires
	s.Namespace, s.TuningSets, s.ChaosMonkey = f.Namespace, f.TuningSets, f.ChaosMonkey
	l.checkChaosMonkey()
	for _, d := range f.Dependencies {
		if d.Method != "DRATestDriver" {
			l.failf(d.At, "unknown dependency method %q: the only one is DRATestDriver", d.Method)
		}
		s.Skips = append(s.Skips, Skip{d.At, d.Method, d.Name, "the driver is not installed: apply it under setup"})
		l.warn(d.At.Errorf("dependency %s is not installed: apply it under setup", d.Method))
	}
	if len(l.problems) > 0 || !l.withinObjectLimit() {
		return
	}
	f.Setup = l.resolveSteps(f.Setup)
	s.Measurements = l.resolveCalls(f.Measurements, s.Clusters[0].Name, true)
	f.Steps = l.resolveSteps(f.Steps)
	f.Teardown = l.resolveSteps(f.Teardown)
	s.Setup, s.Steps, s.Teardown = toRun(f.Setup), toRun(f.Steps), toRun(f.Teardown)
	l.warnOfUngathered()
	if len(l.problems)+len(s.Setup)+len(s.Steps)+len(s.Measurements) == 0 {
		l.failf(f.At, "the scenario has no steps and no measurements")
	}
}

func (l *loader) resolveClusters() {
	s, f := l.scenario, l.scenario.file
	listed := f.Clusters
	if len(listed) == 0 {
		listed = []*Cluster{{}}
	}
	providers := []string{clusters.Local, clusters.Kind, clusters.Existing}
	for i, entry := range listed {
		spec := l.withPaths(entry.Spec)
		if i == 0 {
			spec = l.overridden(spec)
		} else if spec.Name == "" {
			l.failf(entry.At, "every cluster after the first needs a name")
		}
		spec.Name, spec.Provider = cmp.Or(spec.Name, "main"), providerOf(spec)
		switch {
		case !slices.Contains(providers, spec.Provider):
			l.failf(entry.At, "unknown provider %q%s", spec.Provider, userfile.Hint(spec.Provider, providers))
		case slices.Contains(l.clusterNames(), spec.Name):
			l.failf(entry.At, "two clusters are named %q", spec.Name)
		case min(spec.Nodes, spec.SimulatedNodes, spec.Zones, spec.PodsPerNode, spec.ControllerQPS) < 0:
			l.failf(entry.At, "cluster %s: a count is negative", spec.Name)
		case spec.Provider == clusters.Existing && !namesExisting(spec):
			l.failf(entry.At, "cluster %s is an existing one: give its kubeconfig or context", spec.Name)
		}
		l.checkName(entry.At, "cluster name", spec.Name, validation.IsDNS1123Label)
		s.Clusters = append(s.Clusters, spec)
	}
	for _, need := range f.Requires {
		if need != RealNodes {
			l.failf(l.keyAt("requires"), "unknown requirement %q%s", need, userfile.Hint(need, []string{RealNodes}))
		} else if s.Clusters[0].Provider == clusters.Local {
			l.failf(l.keyAt("requires"), "the scenario requires realNodes, but the local cluster's are simulated: use --cluster kind, or --kubeconfig")
		}
	}
}

func (l *loader) clusterNames() []string {
	var names []string
	for _, spec := range l.scenario.Clusters {
		names = append(names, spec.Name)
	}
	return names
}

// cluster returns the cluster of a name, or the default one.
func (l *loader) cluster(at Position, name string) clusters.Spec {
	names := l.clusterNames()
	i := slices.Index(names, cmp.Or(name, names[0]))
	if i < 0 {
		l.failf(at, "unknown cluster %q%s", name, userfile.Hint(name, names))
	}
	return l.scenario.Clusters[max(i, 0)]
}

func namesExisting(spec clusters.Spec) bool {
	return spec.Kubeconfig != "" || spec.Context != "" || spec.InCluster
}

func providerOf(spec clusters.Spec) string {
	if spec.Provider == "" && namesExisting(spec) {
		return clusters.Existing
	}
	return cmp.Or(spec.Provider, clusters.Local)
}

// overridden applies the flags to the first cluster. Flags that say where to run replace all that the file says of that.
func (l *loader) overridden(spec clusters.Spec) clusters.Spec {
	flags := l.options.Cluster
	if namesExisting(flags) || flags.Provider != "" && flags.Provider != clusters.Existing {
		spec.Provider, spec.Kubeconfig, spec.Context, spec.InCluster = "", "", "", false
	}
	from, to := reflect.ValueOf(flags), reflect.ValueOf(&spec).Elem()
	for i := range from.NumField() {
		if !from.Field(i).IsZero() {
			to.Field(i).Set(from.Field(i))
		}
	}
	spec.Provider = providerOf(spec)
	return spec
}

// withPaths makes the files that a cluster names start from the scenario's folder.
func (l *loader) withPaths(spec clusters.Spec) clusters.Spec {
	beside := func(name string) string {
		if name == "" || filepath.IsAbs(name) || l.scenario.Dir == "" {
			return name
		}
		return filepath.Join(l.scenario.Dir, name)
	}
	spec.Kubeconfig, spec.KindConfig, spec.Images = beside(spec.Kubeconfig), beside(spec.KindConfig), slices.Clone(spec.Images)
	for i, image := range spec.Images {
		if exists(beside(image)) {
			spec.Images[i] = beside(image)
		}
	}
	return spec
}

// keyAt is where a top-level key is.
func (l *loader) keyAt(key string) Position {
	if n := l.root.GetFold(key); n != nil {
		return n.At
	}
	return l.scenario.file.At
}

func (l *loader) resolveNamespaces() {
	const letters = "abcdefghijklmnopqrstuvwxyz0123456789"
	f, at := l.scenario.file, l.keyAt("namespace")
	n := &f.Namespace
	if n.Number <= 1 && n.Number >= 0 && f.AutomanagedNamespaces > 1 {
		n.Number = f.AutomanagedNamespaces
	}
	if f.AutomanagedNamespaces = 0; n.Number < 0 || n.Number > MaxNamespaces {
		l.failf(at, "the number of namespaces, %d, is not between 0 and the limit of %d", n.Number, MaxNamespaces)
	}
	if !l.observing {
		n.Number = max(n.Number, 1)
	}
	if n.Prefix == "" {
		random := rand.New(rand.NewPCG(uint64(l.options.Seed), 1))
		n.Prefix, l.randomPrefix = "test-", true
		for range 6 {
			n.Prefix += string(letters[random.IntN(len(letters))])
		}
	}
	l.checkName(at, "namespace", numbered(n.Prefix, n.Number, n.Number)[0], validation.IsDNS1123Label)
	n.DeleteTimeout = cmp.Or(n.DeleteTimeout, 10*time.Minute)
	if n.DeleteStale {
		l.warn(at.Errorf("deleteStaleNamespaces is ignored, as they may be another run's: use plimsoll cleanup"))
	}
}

func (l *loader) checkName(at Position, what, name string, faults func(string) []string) {
	if found := faults(name); len(found) > 0 {
		reason, _, _ := strings.Cut(found[0], " (e.g.")
		l.failf(at, "%s %q is not valid: %s", what, name, reason)
	}
}

func (l *loader) resolveTuningSets() {
	seen := map[string]bool{}
	for _, set := range l.scenario.file.TuningSets {
		if set.Name == "" {
			l.failf(set.At, "the tuning set has no name")
		} else if seen[set.Name] {
			l.failf(set.At, "two tuning sets are named %q", set.Name)
		}
		seen[set.Name] = true
		kinds, chosen := choices(set)
		if len(chosen) != 1 {
			l.failf(set.At, "tuning set %s needs exactly one of %s", set.Name, strings.Join(kinds, ", "))
		}
	}
}

// checkPace runs only for the tuning sets that pace something, since a template often leaves a zero in the others.
func (l *loader) checkPace(set *TuningSet) {
	for _, kind := range userfile.Fields(reflect.TypeFor[TuningSet]()) {
		settings := kind.In(reflect.ValueOf(set))
		if settings.Kind() != reflect.Pointer || settings.IsNil() {
			continue
		}
		for _, setting := range userfile.Fields(kind.Type.Elem()) {
			if v := setting.In(settings); v.CanInt() && v.Int() <= 0 || v.CanFloat() && v.Float() <= 0 {
				l.failf(set.At, "tuning set %s: %s.%s must be above zero", set.Name, kind.Key, setting.Key)
			}
		}
	}
}

// choices lists the keys of a struct's pointers and slices, and those of them that are set.
func choices(pointer any) (all, chosen []string) {
	v := reflect.ValueOf(pointer).Elem()
	for _, f := range userfile.Fields(v.Type()) {
		if kind := f.Type.Kind(); kind == reflect.Pointer || kind == reflect.Slice {
			all = append(all, f.Key)
			if value := f.In(v); !value.IsNil() && (kind == reflect.Pointer || value.Len() > 0) {
				chosen = append(chosen, f.Key)
			}
		}
	}
	return all, chosen
}

func (l *loader) checkChaosMonkey() {
	failure := l.scenario.ChaosMonkey.NodeFailure
	switch {
	case failure == nil:
	case failure.FailureRate <= 0 || failure.FailureRate > 1:
		l.failf(failure.At, "nodeFailure: failureRate must be above 0 and at most 1")
	case failure.Interval == 0 || failure.JitterFactor < 0:
		l.failf(failure.At, "nodeFailure: interval must be above zero, and jitterFactor not below it")
	}
}
