package programs

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters/internal/process"
)

const (
	condaVersion = "1.34.3"
	builtVersion = "1.37.2" // as pinned in modules/kubernetes.mod
)

// The pinned modules go under other names, because a folder with a go.mod is left out of this module's zip.
var (
	//go:embed modules/kubernetes.mod
	kubernetesMod string
	//go:embed modules/kubernetes.sum
	kubernetesSum string
	//go:embed modules/support.mod
	supportMod string
	//go:embed modules/support.sum
	supportSum string
)

func condaSource() source {
	return fromConda("kubernetes", "Kubernetes", "kubernetes-server", condaVersion, kubernetesNames()...)
}

func fromConda(key, title, pkg, version string, names ...string) source {
	return source{
		key:   "conda-" + key + "-" + version,
		doing: "fetching " + title + " " + version + " from conda-forge",
		names: names,
		install: func(ctx context.Context, dir string) error {
			tool, err := condaTool()
			if err != nil {
				return err
			}
			return process.Run(ctx, exec.Command(tool, "create", "--yes", "--quiet", "--prefix", dir,
				"--override-channels", "--channel", "conda-forge", pkg+"="+version))
		},
	}
}

func condaTool() (string, error) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("none of micromamba, mamba and conda is on PATH")
}

func kubernetesSource() source {
	const stamp = " -X k8s.io/component-base/version."
	parts := strings.Split(builtVersion, ".")
	b := goBuild{
		mod: kubernetesMod, sum: kubernetesSum,
		ldflags: stamp + "gitVersion=v" + builtVersion + stamp + "gitMajor=" + parts[0] + stamp + "gitMinor=" + parts[1],
		output:  "bin" + string(filepath.Separator),
		pattern: "tool",
	}
	return source{
		key:     "kubernetes-" + builtVersion + "-" + b.digest(),
		doing:   "building Kubernetes " + builtVersion + " with Go, which takes several minutes",
		names:   kubernetesNames(),
		install: b.run,
	}
}

func etcdSource() source {
	b := goBuild{mod: supportMod, sum: supportSum, output: filepath.Join("bin", Etcd), pattern: "go.etcd.io/etcd/server/v3"}
	b.env = []string{"GOGC=400"} // its packages are small, so the compiler can spend memory to save time
	return source{key: Etcd + "-" + b.digest(), doing: "building etcd with Go", names: []string{Etcd}, install: b.run}
}

// goBuild builds packages of a pinned module.
type goBuild struct {
	mod, sum, ldflags, output, pattern string
	// env has further variables for the build.
	env []string
}

func (b goBuild) digest() string {
	sum := sha256.Sum256([]byte(b.mod + b.sum + b.ldflags))
	return fmt.Sprintf("%x", sum[:4])
}

func (b goBuild) run(ctx context.Context, dir string) error {
	tool, err := exec.LookPath("go")
	if err != nil {
		return errors.New("go is not on PATH; install Go, or give ready-made programs with --bin-dir")
	}
	err = errors.Join(
		os.MkdirAll(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "go.mod"), []byte(b.mod), 0o600),
		os.WriteFile(filepath.Join(dir, "go.sum"), []byte(b.sum), 0o600))
	if err != nil {
		return err
	}
	cmd := exec.Command(tool, "build", "-trimpath", "-gcflags=all=-dwarf=false", "-ldflags", "-s -w"+b.ldflags, "-o", b.output, b.pattern)
	cmd.Dir = dir
	// The caller's own build settings, such as -race or a cross-compilation, are not meant for these programs.
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GO111MODULE=on", "GOFLAGS=-mod=readonly -buildvcs=false",
		"GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH)
	cmd.Env = append(cmd.Env, b.env...)
	return process.Run(ctx, cmd)
}
