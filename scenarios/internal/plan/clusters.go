package plan

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

func (l *loader) resolveClusters() {
	listed := l.file.Clusters
	if len(listed) == 0 {
		listed = []*Cluster{{}}
	}
	for i, entry := range listed {
		spec := l.withPaths(entry.Spec)
		if i == 0 {
			spec = l.overridden(spec)
			flags := l.options.Cluster
			flags.Nodes = 0 // that flag also sets .Nodes, so it has an effect on any cluster
			l.Fail(Position{}, errors.Join(unusedClusterSettings(flags, spec.Provider)...))
		} else if spec.Name == "" {
			l.Failf(entry.At, "every cluster after the first needs a name")
		}
		spec.Name, spec.Provider = cmp.Or(spec.Name, "main"), providerOf(spec)
		if spec.Provider == providerOf(entry.Spec) { // a flag that chooses another provider means to set some aside
			for _, unused := range unusedClusterSettings(entry.Spec, spec.Provider) {
				l.Warn(entry.At.Wrap(unused)) // the file may be meant for that provider too
			}
		}
		l.checkCluster(entry.At, spec)
		l.scenario.Clusters = append(l.scenario.Clusters, spec)
	}
	l.checkRequirements()
}

func (l *loader) checkCluster(at Position, spec clusters.Spec) {
	providers := []string{clusters.Local, clusters.Kind, clusters.Existing}
	switch {
	case !slices.Contains(providers, spec.Provider):
		l.Failf(at, "unknown provider %q%s", spec.Provider, userfile.Hint(spec.Provider, providers))
	case slices.Contains(l.clusterNames(), spec.Name):
		l.Failf(at, "two clusters are named %q", spec.Name)
	case min(spec.Nodes, spec.SimulatedNodes, spec.Zones, spec.PodsPerNode, spec.ControllerQPS) < 0:
		l.Failf(at, "cluster %s: a count is negative", spec.Name)
	case spec.Provider == clusters.Existing && !spec.NamesExisting():
		l.Failf(at, "cluster %s is an existing one: give its kubeconfig or context", spec.Name)
	}
	l.Fail(at, prefixed("cluster "+spec.Name, spec.Validate()))
	shapesCluster := len(spec.FeatureGates)+len(spec.RuntimeConfig)+len(spec.NodeGroups) > 0
	if shapesCluster && spec.Provider == clusters.Existing {
		l.Warnf(at, "cluster %s exists already, so featureGates, runtimeConfig and nodeGroups have no effect", spec.Name)
	}
	l.CheckName(at, "cluster name", spec.Name, validation.IsDNS1123Label)
}

func (l *loader) checkRequirements() {
	at := l.keyAt("requires")
	for _, need := range l.file.Requires {
		if need != RealNodes {
			l.Failf(at, "unknown requirement %q%s", need, userfile.Hint(need, []string{RealNodes}))
		} else if l.scenario.Clusters[0].Provider == clusters.Local {
			l.Failf(at, "the scenario requires realNodes, but the local cluster's are simulated: use --cluster kind, or --kubeconfig")
		}
	}
}

// finishClusters gives the first cluster the nodes that the templates counted on, and shows the result in the expanded file.
func (l *loader) finishClusters() {
	s := l.scenario
	if l.nodes != nil {
		s.Nodes = *l.nodes
		if first := &s.Clusters[0]; first.Provider != clusters.Existing {
			first.Nodes = cmp.Or(first.Nodes, s.Nodes)
		}
	}
	for i, entry := range l.file.Clusters {
		entry.Spec = s.Clusters[i]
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

// countNodes returns .Nodes: the flag, else an existing cluster's count, else what the file asks for.
func (l *loader) countNodes() (_ int, err error) {
	if l.nodes == nil {
		nodes := cmp.Or(l.first.Nodes, defaultNodes)
		if l.first.Provider == clusters.Existing && l.options.Cluster.Nodes == 0 && l.options.CountNodes != nil {
			nodes, err = l.options.CountNodes(l.first)
			if err != nil {
				return 0, err
			}
		}
		l.nodes = &nodes
	}
	return *l.nodes, nil
}
