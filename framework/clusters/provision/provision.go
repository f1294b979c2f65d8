// Package provision picks the provider for a cluster, and finds the clusters that were kept.
package provision

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/existing"
	"github.com/plimsoll/plimsoll/framework/clusters/kind"
	"github.com/plimsoll/plimsoll/framework/clusters/kubeconfig"
	"github.com/plimsoll/plimsoll/framework/clusters/local"
	"github.com/plimsoll/plimsoll/internal/cachedir"
)

// provider holds the functions of a provider that creates its clusters, and so can keep them.
type provider struct {
	name   string
	create func(context.Context, clusters.Spec, clusters.Options) (clusters.Cluster, error)
	attach func(context.Context, string, clusters.Options) (clusters.Cluster, error)
	delete func(context.Context, string, clusters.Options) error
	list   func(clusters.Options) ([]string, error)
}

func providers() []provider {
	return []provider{
		{clusters.Local, local.Create, local.Attach, local.Delete, local.List},
		{clusters.Kind, kind.Create, kind.Attach, kind.Delete, kind.List},
	}
}

// Start makes or reaches the cluster that spec asks for. Given the kubeconfig of a kept cluster,
// it returns that cluster under its own provider, so that all faults work.
func Start(ctx context.Context, spec clusters.Spec, opts clusters.Options) (clusters.Cluster, error) {
	if spec.Provider == clusters.Existing || spec.Provider == "" && spec.NamesExisting() {
		if kept := attachByCredentials(ctx, spec, opts); kept != nil {
			return withImages(ctx, kept, spec.Images)
		}
		return existing.Open(ctx, spec, opts)
	}
	if spec.Provider == "" {
		spec.Provider = clusters.Local
	}
	i := slices.IndexFunc(providers(), func(p provider) bool { return p.name == spec.Provider })
	if i < 0 {
		return nil, fmt.Errorf("the provider is %q, but must be local, kind or existing", spec.Provider)
	}
	if spec.NamesExisting() {
		return nil, fmt.Errorf("a %s cluster is made anew, so it takes no kubeconfig, context or inCluster", spec.Provider)
	}
	if opts.KeepAs != "" {
		if p, err := providerOfKept(opts.KeepAs, opts); err == nil {
			return nil, fmt.Errorf("a %s cluster named %q exists already: remove it with `plimsoll cluster down --name %[2]s`", p.name, opts.KeepAs)
		}
	}
	return providers()[i].create(ctx, spec, opts)
}

// Foresee returns the provider that Start would give a cluster of, or "" if only reaching the cluster can tell.
func Foresee(spec clusters.Spec) string {
	if spec.Provider != clusters.Existing || spec.InCluster {
		return spec.Provider
	}
	if config, err := kubeconfig.Load(spec); err != nil || mayBeKept(kubeconfig.Server(config)) {
		return ""
	}
	return clusters.Existing
}

func mayBeKept(server string) bool { return strings.HasPrefix(server, "https://127.0.0.1:") }

// withImages gives a reused kind cluster the images that a new one would get.
func withImages(ctx context.Context, cluster clusters.Cluster, images []string) (clusters.Cluster, error) {
	if loader, ok := cluster.(interface {
		LoadImages(context.Context, []string) error
	}); ok {
		if err := loader.LoadImages(ctx, images); err != nil {
			_ = cluster.Close(ctx) // the cluster stays up
			return nil, err
		}
	}
	return cluster, nil
}

// attachByCredentials returns the kept cluster, or the user's own kind cluster, whose own credentials spec names, or nil.
// With any other credentials the cluster counts as an existing one, so that their limits hold.
func attachByCredentials(ctx context.Context, spec clusters.Spec, opts clusters.Options) clusters.Cluster {
	if spec.InCluster {
		return nil
	}
	config, err := kubeconfig.Load(spec)
	if err != nil || !mayBeKept(kubeconfig.Server(config)) {
		return nil
	}
	for _, p := range providers() {
		names, _ := p.list(opts) // an unreadable cache holds nothing to recognise
		if name, ok := strings.CutPrefix(config.CurrentContext, "kind-"); ok && p.name == clusters.Kind {
			names = append(names, "kind/"+name)
		}
		for _, name := range names {
			cluster, err := p.attach(ctx, name, opts)
			if err != nil {
				continue
			}
			if kubeconfig.SameAccess(config, cluster.Config()) {
				return cluster
			}
			_ = cluster.Close(ctx) // the cluster stays up
		}
	}
	return nil
}

func providerOfKept(name string, opts clusters.Options) (provider, error) {
	var known []string
	for _, p := range providers() {
		names, err := p.list(opts)
		if err != nil {
			return provider{}, err
		}
		if slices.Contains(names, name) {
			return p, nil
		}
		known = append(known, names...)
	}
	return provider{}, unknownError{name, known}
}

type unknownError struct {
	name  string
	known []string
}

func (e unknownError) Is(target error) bool { return target == fs.ErrNotExist }

func (e unknownError) Error() string {
	if len(e.known) == 0 {
		return fmt.Sprintf("no kept cluster is named %q: there are none", e.name)
	}
	return fmt.Sprintf("no kept cluster is named %q: there are %s", e.name, strings.Join(e.known, ", "))
}

// Attach connects to a kept cluster. Closing it leaves it running. If there is none, the error is fs.ErrNotExist.
func Attach(ctx context.Context, name string, opts clusters.Options) (clusters.Cluster, error) {
	p, err := providerOfKept(name, opts)
	if err != nil {
		return nil, err
	}
	return p.attach(ctx, name, opts)
}

// Down destroys a kept cluster, running or not. If there is none, the error is fs.ErrNotExist.
func Down(ctx context.Context, name string, opts clusters.Options) error {
	p, err := providerOfKept(name, opts)
	if err != nil {
		return err
	}
	if err := p.delete(ctx, name, opts); err != nil {
		return err
	}
	path, err := kubeconfigPath(name, opts)
	if err != nil {
		return err
	}
	return os.RemoveAll(path) // there is none unless SaveKubeconfig was called
}

// SaveKubeconfig writes a kept cluster's kubeconfig to a private file, which Down removes, and returns its path.
func SaveKubeconfig(cluster clusters.Cluster, name string, opts clusters.Options) (string, error) {
	content, err := cluster.Kubeconfig()
	if err != nil {
		return "", err
	}
	path, err := kubeconfigPath(name, opts)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	return path, os.WriteFile(path, content, 0o600)
}

func kubeconfigPath(name string, opts clusters.Options) (string, error) {
	return cachedir.Path(opts.CacheDir, "kubeconfigs", name+".kubeconfig")
}

// Kept describes a kept cluster.
type Kept struct {
	Name              string `json:"name"`
	Provider          string `json:"provider"`
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`
	Nodes             int    `json:"nodes,omitempty"`
	Server            string `json:"server,omitempty"`
	// Problem says why the cluster cannot be used. It is empty for one that runs.
	Problem string `json:"problem,omitempty"`
}

// List describes the kept clusters, by provider and name.
func List(ctx context.Context, opts clusters.Options) ([]Kept, error) {
	all := []Kept{}
	for _, p := range providers() {
		names, err := p.list(opts)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			kept := Kept{Name: name, Provider: p.name}
			cluster, err := p.attach(ctx, name, opts)
			if err == nil {
				kept.KubernetesVersion = cluster.Info().KubernetesVersion
				kept.Nodes = cluster.Info().Nodes
				kept.Server = cluster.Config().Host
				err = errors.Join(checkReady(ctx, cluster), cluster.Close(ctx))
			}
			if err != nil {
				kept.Problem = name + ": " + err.Error()
			}
			all = append(all, kept)
		}
	}
	return all, nil
}

func checkReady(ctx context.Context, cluster clusters.Cluster) error {
	core, err := corev1client.NewForConfig(cluster.Config())
	if err == nil {
		err = core.RESTClient().Get().AbsPath("/readyz").Timeout(10 * time.Second).Do(ctx).Error()
	}
	if err != nil {
		return fmt.Errorf("its API server is not ready; if a killed run stopped it, use `plimsoll cleanup`: %w", err)
	}
	return nil
}
