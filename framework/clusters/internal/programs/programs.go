// Package programs finds, fetches or builds the programs of a simulated cluster, once, into the user's cache.
package programs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/cachedir"
)

// The programs' file names.
const (
	Etcd              = "etcd"
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
)

// Paths maps a program's name to its file.
type Paths map[string]string

// CacheDir returns the absolute path of the cache folder, which may not exist yet.
func CacheDir(opts clusters.Options) (string, error) { return cachedir.Path(opts.CacheDir) }

// Say reports a line of progress, if anyone listens.
func Say(opts clusters.Options, format string, args ...any) {
	if opts.Progress != nil {
		opts.Progress(fmt.Sprintf(format, args...))
	}
}

// All returns all four programs for a Kubernetes version, or for the quickest to get if version is empty.
func All(ctx context.Context, version string, opts clusters.Options) (Paths, error) {
	paths, err := kubernetes(ctx, strings.TrimPrefix(version, "v"), opts)
	if err != nil {
		return nil, err
	}
	paths[Etcd], err = EtcdPath(ctx, opts)
	if err != nil {
		return nil, err
	}
	return paths, nil
}

// EtcdPath returns the path of etcd, which serves every Kubernetes version.
func EtcdPath(ctx context.Context, opts clusters.Options) (string, error) {
	if dir := cmp.Or(opts.BinDir, shipped()); dir != "" {
		if path, err := inDir(dir, Etcd); err == nil {
			return path, nil
		}
	}
	paths, err := etcdSource().get(ctx, opts)
	return paths[Etcd], err
}

// shipped returns the folder in which the full archive has its programs, if this program came with one.
func shipped() string {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	dir := filepath.Join(filepath.Dir(self), "plimsoll-programs")
	if _, absent := os.Stat(dir); err != nil || absent != nil {
		return ""
	}
	return dir
}

func kubernetesNames() []string { return []string{APIServer, ControllerManager, Scheduler} }

func kubernetes(ctx context.Context, version string, opts clusters.Options) (Paths, error) {
	if opts.BinDir != "" {
		return fromBinDir(ctx, version, opts.BinDir)
	}
	if dir := shipped(); dir != "" {
		if paths, err := fromBinDir(ctx, version, dir); err == nil { // else another version is asked for
			return paths, nil
		}
	}
	conda, built := condaSource(), kubernetesSource()
	switch {
	case version == "":
		return quickest(ctx, conda, built, opts)
	case covers(version, condaVersion):
		paths, err := conda.get(ctx, opts)
		if err != nil {
			err = fmt.Errorf("%w; Kubernetes %s needs only Go", err, builtVersion)
		}
		return paths, err
	case covers(version, builtVersion):
		return built.get(ctx, opts)
	default:
		return nil, fmt.Errorf("the local cluster has Kubernetes %s and %s, not %q; give the programs of another version with --bin-dir",
			condaVersion, builtVersion, version)
	}
}

// quickest takes a version that is in the cache, else the one that can be fetched, and else builds one.
func quickest(ctx context.Context, conda, built source, opts clusters.Options) (Paths, error) {
	for _, s := range []source{conda, built} {
		if paths, ok := s.cached(opts); ok {
			return paths, nil
		}
	}
	if _, err := condaTool(); err != nil {
		Say(opts, "chose Kubernetes %s, which needs only Go; with micromamba on PATH, %s is quicker to get", builtVersion, condaVersion)
		return built.get(ctx, opts)
	}
	Say(opts, "chose Kubernetes %s, the quickest to get", condaVersion)
	paths, err := conda.get(ctx, opts)
	if err == nil || ctx.Err() != nil {
		return paths, err
	}
	Say(opts, "chose Kubernetes %s instead: %v", builtVersion, err)
	paths, builtErr := built.get(ctx, opts)
	if builtErr != nil {
		return nil, errors.Join(err, builtErr)
	}
	return paths, nil
}

// covers reports whether asked, such as 1.34 or 1.34.3, names the full version.
func covers(asked, full string) bool {
	return asked == full || strings.Contains(asked, ".") && strings.HasPrefix(full, asked+".")
}

func fromBinDir(ctx context.Context, version, dir string) (Paths, error) {
	paths := Paths{}
	for _, name := range kubernetesNames() {
		path, err := inDir(dir, name)
		if err != nil {
			return nil, fmt.Errorf("--bin-dir %s has no usable %s: %w", dir, name, err)
		}
		paths[name] = path
	}
	if version == "" {
		return paths, nil
	}
	out, err := exec.CommandContext(ctx, paths[APIServer], "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("%s --version: %w", paths[APIServer], err)
	}
	found := strings.TrimPrefix(strings.TrimSpace(string(out)), "Kubernetes v")
	if release, _, _ := strings.Cut(found, "-"); !covers(version, release) && version != found {
		return nil, fmt.Errorf("--bin-dir %s holds Kubernetes %s, not %s", dir, found, version)
	}
	return paths, nil
}

func inDir(dir, name string) (string, error) {
	path, err := filepath.Abs(filepath.Join(dir, name))
	if err != nil {
		return "", err
	}
	return exec.LookPath(path)
}
