package plan

import (
	"cmp"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

func (l *loader) resolveClusters() {
	s, f := l.scenario, l.file
	listed := f.Clusters
	if len(listed) == 0 {
		listed = []*Cluster{{}}
	}
	providers := []string{clusters.Local, clusters.Kind, clusters.Existing}
	for i, entry := range listed {
		spec := l.withPaths(entry.Spec)
		if i == 0 {
			spec = l.overridden(spec)
			l.warnOfIdleSettings(Position{}, l.options.Cluster, spec.Provider)
		} else if spec.Name == "" {
			l.Failf(entry.At, "every cluster after the first needs a name")
		}
		spec.Name, spec.Provider = cmp.Or(spec.Name, "main"), providerOf(spec)
		if spec.Provider == providerOf(entry.Spec) { // a flag that chooses another provider means to set some aside
			l.warnOfIdleSettings(entry.At, entry.Spec, spec.Provider)
		}
		switch {
		case !slices.Contains(providers, spec.Provider):
			l.Failf(entry.At, "unknown provider %q%s", spec.Provider, userfile.Hint(spec.Provider, providers))
		case slices.Contains(l.clusterNames(), spec.Name):
			l.Failf(entry.At, "two clusters are named %q", spec.Name)
		case min(spec.Nodes, spec.SimulatedNodes, spec.Zones, spec.PodsPerNode, spec.ControllerQPS) < 0:
			l.Failf(entry.At, "cluster %s: a count is negative", spec.Name)
		case spec.Provider == clusters.Existing && !spec.NamesExisting():
			l.Failf(entry.At, "cluster %s is an existing one: give its kubeconfig or context", spec.Name)
		}
		if l.Fail(entry.At, prefixed("cluster "+spec.Name, spec.Validate())); spec.Provider == clusters.Existing &&
			len(spec.FeatureGates)+len(spec.RuntimeConfig)+len(spec.NodeGroups) > 0 {
			l.Warn(entry.At.Errorf("cluster %s exists already, so featureGates, runtimeConfig and nodeGroups have no effect", spec.Name))
		}
		l.CheckName(entry.At, "cluster name", spec.Name, validation.IsDNS1123Label)
		s.Clusters = append(s.Clusters, spec)
	}
	for _, need := range f.Requires {
		if need != RealNodes {
			l.Failf(l.keyAt("requires"), "unknown requirement %q%s", need, userfile.Hint(need, []string{RealNodes}))
		} else if s.Clusters[0].Provider == clusters.Local {
			l.Failf(l.keyAt("requires"), "the scenario requires realNodes, but the local cluster's are simulated: use --cluster kind, or --kubeconfig")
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
		l.Failf(at, "unknown cluster %q%s", name, userfile.Hint(name, names))
	}
	return l.scenario.Clusters[max(i, 0)]
}

func providerOf(spec clusters.Spec) string {
	if spec.Provider == "" && spec.NamesExisting() {
		return clusters.Existing
	}
	return cmp.Or(spec.Provider, clusters.Local)
}

// overridden applies the flags to the first cluster. Flags that say where to run replace all that the file says of that.
func (l *loader) overridden(spec clusters.Spec) clusters.Spec {
	flags := l.options.Cluster
	if flags.NamesExisting() || flags.Provider != "" && flags.Provider != clusters.Existing {
		spec.Provider, spec.Kubeconfig, spec.Context, spec.InCluster = "", "", "", false
	}
	from, to := reflect.ValueOf(flags), reflect.ValueOf(&spec).Elem()
	for i := range from.NumField() {
		if flag, field := from.Field(i), to.Field(i); flag.Kind() == reflect.Map && field.Len() > 0 {
			for key, value := range flag.Seq2() {
				field.SetMapIndex(key, value)
			}
		} else if !flag.IsZero() {
			field.Set(flag)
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
		if _, err := os.Stat(beside(image)); err == nil {
			spec.Images[i] = beside(image)
		}
	}
	return spec
}

// settleNodes returns .Nodes: the flag, else an existing cluster's count, else what the file asks for.
func (l *loader) settleNodes() (_ int, err error) {
	if l.nodes == nil {
		nodes := cmp.Or(l.first.Nodes, defaultNodes)
		if l.first.Provider == clusters.Existing && l.options.Cluster.Nodes == 0 && l.options.CountNodes != nil {
			if nodes, err = l.options.CountNodes(l.first); err != nil {
				return 0, err
			}
		}
		l.nodes = &nodes
	}
	return *l.nodes, nil
}
