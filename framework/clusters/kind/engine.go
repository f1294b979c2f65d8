package kind

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	kindcluster "sigs.k8s.io/kind/pkg/cluster"
	kindlog "sigs.k8s.io/kind/pkg/log"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

// engine is the command of a container engine.
type engine string

const (
	docker engine = "docker"
	podman engine = "podman"

	engineVariable = "KIND_EXPERIMENTAL_PROVIDER"
	// clusterLabel is how kind marks the containers of a cluster.
	clusterLabel = "io.x-k8s.kind.cluster"
)

func unavailable(format string, args ...any) error {
	return fmt.Errorf("%w: %w", clusters.ErrUnavailable, fmt.Errorf(format, args...))
}

// findEngine returns the first engine that works. kind's own detection takes any client, even one with no daemon.
func findEngine(ctx context.Context) (engine, error) {
	candidates := []engine{docker, podman}
	if asked := engine(os.Getenv(engineVariable)); asked != "" {
		if !slices.Contains(candidates, asked) {
			return "", unavailable("%s is %q: set it to docker or podman", engineVariable, asked)
		}
		if !asked.installed(ctx) {
			return "", unavailable("%s is not installed: install it, or unset %s", asked, engineVariable)
		}
		return asked, asked.check(ctx)
	}
	var first error
	for _, e := range candidates {
		if !e.installed(ctx) {
			continue
		}
		err := e.check(ctx)
		if err == nil {
			return e, nil
		}
		if first == nil {
			first = err
		}
	}
	if first == nil {
		first = unavailable("kind needs a container engine: install Docker or Podman, or use --cluster local")
	}
	return "", first
}

// installed is false for a docker command that is Podman in disguise, which kind would drive wrongly.
func (e engine) installed(ctx context.Context) bool {
	out, err := e.run(ctx, "--version")
	return err == nil && strings.HasPrefix(strings.ToLower(string(out)), string(e)+" version")
}

func (e engine) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("no answer within a minute"))
	defer cancel()
	_, err := e.run(ctx, "ps", "--quiet")
	if err == nil {
		return nil
	}
	remedy := "start it"
	if text := strings.ToLower(err.Error()); strings.Contains(text, "permission denied") || strings.Contains(text, "not permitted") {
		remedy = "join the docker group or run as root"
		if e == podman {
			remedy = "set up rootless Podman or run as root"
		}
	}
	return unavailable("cannot use %s: %s, or use --cluster local (%w)", e, remedy, err)
}

// run returns a command's output. Its error is one line.
func (e engine) run(ctx context.Context, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, string(e), args...)
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	switch {
	case err == nil:
		return out, nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case causeLine(stderr.String()) != "":
		err = errors.New(causeLine(stderr.String()))
	}
	return nil, fmt.Errorf("%s %s: %w", e, args[0], err)
}

// words returns a command's output, split at white space.
func (e engine) words(ctx context.Context, args ...string) ([]string, error) {
	out, err := e.run(ctx, args...)
	return strings.Fields(string(out)), err
}

// causeLine picks the line of a command's output that best says why it failed.
func causeLine(output string) string {
	const longest = 300
	var last, lastError string
	for line := range strings.Lines(output) {
		line = strings.Join(strings.Fields(line), " ")
		if line == "" || strings.Contains(line, "--help") {
			continue
		}
		last = line
		if strings.HasPrefix(strings.ToLower(line), "error") {
			lastError = line
		}
	}
	if lastError != "" {
		last = lastError
	}
	if len(last) > longest {
		return strings.ToValidUTF8(last[:longest], "") + "..."
	}
	return last
}

func (e engine) provider(logger kindlog.Logger) *kindcluster.Provider {
	runtime := kindcluster.ProviderWithDocker()
	if e == podman {
		runtime = kindcluster.ProviderWithPodman()
	}
	return kindcluster.NewProvider(kindcluster.ProviderWithLogger(logger), runtime)
}

// containers names a cluster's containers, in order. Filters narrow them down.
func (e engine) containers(ctx context.Context, kindName string, filters ...string) ([]string, error) {
	args := []string{"ps", "--all", "--format", "{{.Names}}", "--filter", "label=" + clusterLabel + "=" + kindName}
	for _, filter := range filters {
		args = append(args, "--filter", filter)
	}
	names, err := e.words(ctx, args...)
	slices.Sort(names)
	return names, err
}

// remove deletes a cluster's containers and volumes, and reports whether there were any.
// kind's own Delete cannot be cancelled, and misses the volume of a node that never got its container.
func (e engine) remove(ctx context.Context, kindName string) (found bool, err error) {
	names, err := e.containers(ctx, kindName)
	if err != nil {
		return false, err
	}
	if len(names) > 0 {
		args := []string{"rm", "--force", "--volumes"}
		if e == podman {
			args = append(args, "--time=0") // it would wait for a clean shutdown
		}
		if _, err := e.run(ctx, append(args, names...)...); err != nil {
			return true, err
		}
	}
	if e != podman {
		return len(names) > 0, nil
	}
	// On Podman kind gives each node a volume of its own, labelled with the node's name.
	out, err := e.run(ctx, "volume", "ls", "--format", "{{.Name}} {{.Labels}}")
	var volumes []string
	for line := range strings.Lines(string(out)) {
		if name, labels, _ := strings.Cut(line, " "); strings.Contains(labels, kindName+"-") {
			volumes = append(volumes, name)
		}
	}
	if len(volumes) > 0 {
		_, err = e.run(ctx, append([]string{"volume", "rm", "--force"}, volumes...)...)
	}
	return len(names)+len(volumes) > 0, err
}
