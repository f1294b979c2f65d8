package kind

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/process"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
	"github.com/plimsoll/plimsoll/internal/filelock"
)

const (
	recordFile     = "record.json"
	kubeconfigFile = "kubeconfig"
	ownerFile      = "owner.lock"

	// ownPrefix starts kind's name for every cluster of ours. A random part follows, so it is nobody else's.
	ownPrefix = "plimsoll-"
	// foreignPrefix marks the name of a cluster that the user made with kind.
	foreignPrefix = "kind/"
)

// record is the proof that Plimsoll made a cluster. It is saved, in a folder of the cache, before any container is made.
type record struct {
	KindName string        `json:"kindName"`
	Engine   engine        `json:"engine"`
	Spec     clusters.Spec `json:"spec"`
	// The rest is known once the cluster is ready.
	Ready         bool     `json:"ready"`
	Version       string   `json:"version"`
	ControlPlanes []string `json:"controlPlanes"`
	Workers       []string `json:"workers"`
}

func recordsDir(opts clusters.Options) (string, error) {
	cache, err := programs.CacheDir(opts)
	return filepath.Join(cache, "kind", "clusters"), err
}

func recordDir(name string, opts clusters.Options) (string, error) {
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return "", fmt.Errorf("cluster name %q: %s", name, strings.Join(problems, "; "))
	}
	parent, err := recordsDir(opts)
	return filepath.Join(parent, name), err
}

func checkFree(opts clusters.Options) error {
	if opts.KeepAs == "" {
		return nil
	}
	_, err := open(opts.KeepAs, opts)
	switch {
	case err == nil:
		return fmt.Errorf("a kind cluster named %q exists already", opts.KeepAs)
	case errors.Is(err, fs.ErrNotExist):
		return nil
	}
	return err
}

// claim records a new cluster. One that is not to be kept goes by kind's name for it,
// and is locked for as long as this process lives.
func claim(e engine, spec clusters.Spec, opts clusters.Options) (_ *cluster, err error) {
	c := &cluster{opts: opts, record: record{KindName: ownPrefix + strings.ToLower(rand.Text()[:8]), Engine: e, Spec: spec}}
	name := opts.KeepAs
	if name == "" {
		name = c.KindName
	}
	c.dir, err = recordDir(name, opts)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(c.dir), 0o700), os.Mkdir(c.dir, 0o700)); err != nil {
		return nil, err
	}
	if opts.KeepAs == "" {
		c.owner = flock.New(filepath.Join(c.dir, ownerFile))
		err = c.owner.Lock()
	}
	if err == nil {
		err = c.save()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	return c, nil
}

func (c *cluster) save() error {
	data, err := json.Marshal(c.record)
	if err != nil {
		return err
	}
	path := filepath.Join(c.dir, recordFile)
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// open reads a record. A folder without one is of a process that was killed before it made any container.
func open(name string, opts clusters.Options) (*cluster, error) {
	dir, err := recordDir(name, opts)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(dir); err != nil {
		return nil, fmt.Errorf("no kind cluster that Plimsoll made is named %q: %w", name, fs.ErrNotExist)
	}
	c := &cluster{dir: dir, opts: opts}
	path := filepath.Join(dir, recordFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &c.record)
	}
	if err == nil && (!strings.HasPrefix(c.KindName, ownPrefix) || c.Engine != docker && c.Engine != podman) {
		err = errors.New("it names no cluster that Plimsoll made")
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return c, nil
}

// inUse reports whether the cluster in dir belongs to a run that is still going.
func inUse(dir string) bool { return filelock.MayBeHeld(filepath.Join(dir, ownerFile)) }

// destroy removes the containers and then the record, so that whatever stays can still be found.
func (c *cluster) destroy(ctx context.Context) error {
	var errs []error
	if c.kubelets != nil && c.kubelets.Dir() != c.dir {
		errs = append(errs, c.kubelets.Destroy())
	}
	var err error
	if c.KindName != "" {
		_, err = c.Engine.remove(ctx, c.KindName)
	}
	if c.owner != nil {
		errs = append(errs, c.owner.Close())
	}
	if err != nil {
		return fmt.Errorf("the kind cluster could not be deleted: try `plimsoll cluster down --name %s` (%w)", filepath.Base(c.dir), err)
	}
	return errors.Join(append(errs, process.Detached(c.dir).Destroy())...)
}

// Attach takes hold of a cluster that [List] names. It works while a fault keeps the API server stopped.
// The name kind/NAME stands for a cluster that the user made with kind.
// Closing the result deletes neither. The error wraps fs.ErrNotExist if there is no such cluster.
func Attach(ctx context.Context, name string, opts clusters.Options) (clusters.Cluster, error) {
	if kindName, foreign := strings.CutPrefix(name, foreignPrefix); foreign {
		return attachForeign(ctx, kindName, opts)
	}
	c, err := open(name, opts)
	if err != nil {
		return nil, err
	}
	if !c.Ready {
		return nil, unavailable("kind cluster %s has not finished starting", name)
	}
	if err := c.Engine.check(ctx); err != nil {
		return nil, err
	}
	if err := c.connect(ctx); err != nil {
		return nil, unavailable("kind cluster %s is no longer running: %w", name, err)
	}
	return c, nil
}

func attachForeign(ctx context.Context, kindName string, opts clusters.Options) (clusters.Cluster, error) {
	e, err := findEngine(ctx)
	if err != nil {
		return nil, err
	}
	if names, err := e.containers(ctx, kindName); err != nil {
		return nil, unavailable("%w", err)
	} else if len(names) == 0 {
		return nil, fmt.Errorf("%s has no kind cluster named %q: %w", e, kindName, fs.ErrNotExist)
	}
	c := &cluster{opts: opts, record: record{KindName: kindName, Engine: e, Spec: clusters.Spec{Name: "main"}}}
	if err = c.connect(ctx); err == nil {
		err = c.describe(ctx)
	}
	if err != nil {
		return nil, unavailable("kind cluster %s is not running: %w", kindName, err)
	}
	return c, nil
}

// Delete destroys a cluster that [List] names, running or not, and no other.
// The error wraps fs.ErrNotExist if there is no such cluster.
func Delete(ctx context.Context, name string, opts clusters.Options) error {
	if kindName, foreign := strings.CutPrefix(name, foreignPrefix); foreign {
		return fmt.Errorf("kind cluster %q is not Plimsoll's: delete it with `kind delete cluster`", kindName)
	}
	c, err := open(name, opts)
	if err != nil {
		return err
	}
	if inUse(c.dir) {
		return fmt.Errorf("kind cluster %s belongs to a run that is still going", name)
	}
	return c.destroy(ctx)
}

// List names, in order, the clusters that were kept and those that a killed run left. It calls no engine.
func List(opts clusters.Options) ([]string, error) {
	parent, err := recordsDir(opts)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(parent)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if entry.IsDir() && !inUse(filepath.Join(parent, entry.Name())) {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}
