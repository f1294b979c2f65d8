package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/process"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
	"github.com/plimsoll/plimsoll/framework/internal/nodeinfo"
)

// state is what another process needs to take a cluster over. It is saved once the cluster is ready.
type state struct {
	Spec      clusters.Spec `json:"spec"`
	Version   string        `json:"version"`
	Addresses addresses     `json:"addresses"`
	Kept      bool          `json:"kept"`
	Tuning    string        `json:"tuning"`
}

func (c *cluster) saveState() error {
	data, err := json.Marshal(c.state)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(c.group.Dir(), stateFile), data, 0o600)
}

func keptDir(name string, opts clusters.Options) (string, error) {
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return "", fmt.Errorf("cluster name %q: %s", name, strings.Join(problems, "; "))
	}
	cache, err := programs.CacheDir(opts)
	return filepath.Join(cache, "local", "kept", name), err
}

// checkFree refuses a name that is bad or taken, before any program is fetched.
func checkFree(opts clusters.Options) error {
	if opts.KeepAs == "" {
		return nil
	}
	dir, err := keptDir(opts.KeepAs, opts)
	if err != nil {
		return err
	}
	if _, err := os.Stat(dir); err == nil {
		return fmt.Errorf("a local cluster named %q exists already", opts.KeepAs)
	}
	return nil
}

func newGroup(opts clusters.Options) (*process.Group, error) {
	if opts.KeepAs == "" {
		cache, err := programs.CacheDir(opts)
		if err != nil {
			return nil, err
		}
		return process.Scratch(filepath.Join(cache, "local", "running"))
	}
	dir, err := keptDir(opts.KeepAs, opts)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return nil, err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	return process.Detached(dir), nil
}

func keptGroup(name string, opts clusters.Options) (*process.Group, error) {
	dir, err := keptDir(name, opts)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(dir); err != nil {
		return nil, fmt.Errorf("no local cluster is named %q: %w", name, fs.ErrNotExist)
	}
	return process.Detached(dir), nil
}

// Attach takes hold of a cluster that was made with Options.KeepAs. It works while a fault keeps the API server stopped.
// The error wraps fs.ErrNotExist if there is no such cluster.
func Attach(ctx context.Context, name string, opts clusters.Options) (clusters.Cluster, error) {
	group, err := keptGroup(name, opts)
	if err != nil {
		return nil, err
	}
	var s state
	data, err := os.ReadFile(filepath.Join(group.Dir(), stateFile))
	if err != nil || json.Unmarshal(data, &s) != nil {
		return nil, unavailable(fmt.Errorf("local cluster %s has not finished starting", name))
	}
	for _, program := range group.Programs() {
		if !leads(program) && group.Died(program) {
			return nil, unavailable(fmt.Errorf("local cluster %s is no longer running: %w", name, group.ExitError(program)))
		}
	}
	c, err := connect(group, s)
	if err != nil {
		return nil, unavailable(err)
	}
	c.Nodes, err = c.simulation().Nodes(c.supervisor)
	if err != nil {
		return nil, unavailable(err)
	}
	c.recount(ctx)
	c.supervise()
	return c, nil
}

// recount takes in the nodes that were added or removed since the start. If the API server is stopped, the first count stands.
func (c *cluster) recount(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	config := rest.CopyConfig(c.supervisor)
	config.ContentType = "application/vnd.kubernetes.protobuf"
	if core, err := corev1client.NewForConfigAndClient(config, c.http); err == nil {
		if nodes, _, err := nodeinfo.Count(ctx, core.Nodes()); err == nil {
			c.state.Spec.Nodes, c.state.Spec.NodeGroups = nodes, nil
		}
	}
}

// Delete destroys a kept cluster, running or not. The error wraps fs.ErrNotExist if there is no such cluster.
func Delete(_ context.Context, name string, opts clusters.Options) error {
	group, err := keptGroup(name, opts)
	if err != nil {
		return err
	}
	return group.Destroy()
}

// List names the kept clusters, running or not, in order.
func List(opts clusters.Options) ([]string, error) {
	cache, err := programs.CacheDir(opts)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(filepath.Join(cache, "local", "kept"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}
