package kind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/gofrs/flock"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
	kindcluster "sigs.k8s.io/kind/pkg/cluster"
	kindexec "sigs.k8s.io/kind/pkg/exec"
	kindlog "sigs.k8s.io/kind/pkg/log"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/simnodes"
	"github.com/plimsoll/plimsoll/internal/times"
)

const (
	// readyLimit bounds a wait for nodes or a component. It allows for a very busy machine.
	readyLimit = 5 * time.Minute
	// removeLimit bounds the clean-up after a failed or cancelled creation.
	removeLimit = 2 * time.Minute
)

// Create makes a cluster, and returns once its nodes take pods. It has 2 workers if neither spec.Nodes
// nor a kind configuration says otherwise. If it fails or ctx ends, it leaves no container behind.
// An error that is not about spec or opts wraps clusters.ErrUnavailable.
func Create(ctx context.Context, spec clusters.Spec, opts clusters.Options) (clusters.Cluster, error) {
	if err := errors.Join(validate(spec), spec.Validate(), checkFree(opts)); err != nil {
		return nil, err
	}
	spec.Name = cmp.Or(spec.Name, "main")
	config, err := kindConfig(spec)
	if err != nil {
		return nil, err
	}
	e, err := prepare(ctx, spec, config, opts)
	if ctx.Err() != nil {
		return nil, unavailable("creating a kind cluster: %w", context.Cause(ctx))
	}
	if err != nil {
		return nil, err
	}
	c, err := claim(e, spec, opts)
	if err != nil {
		return nil, unavailable("recording a kind cluster: %w", err)
	}
	began := time.Now()
	programs.Say(opts, "creating the kind cluster %s on %s, with %d nodes", c.KindName, e, len(config.Nodes))
	limits := lowLimits(os.DirFS("/proc/sys/fs/inotify"))
	if limits != "" {
		programs.Say(opts, "warning: %s", limits)
	}
	if err := c.start(ctx, config); err != nil {
		err = c.withEvidence(ctx, err, limits)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeLimit)
		defer cancel()
		if left := c.destroy(ctx); left != nil {
			err = fmt.Errorf("%w; then %w", err, left)
		}
		return nil, unavailable("creating a kind cluster: %w", err)
	}
	programs.Say(opts, "the kind cluster runs Kubernetes %s, ready in %.0fs", c.Version, time.Since(began).Seconds())
	return c, nil
}

// withEvidence saves the logs of a creation that failed once it had nodes, which are about to go.
func (c *cluster) withEvidence(ctx context.Context, failure error, limits string) error {
	ctx, cancel := context.WithTimeout(ctx, removeLimit)
	defer cancel()
	if nodes, _ := c.Engine.containers(ctx, c.KindName); len(nodes) == 0 { // also after an interruption
		return failure
	}
	if limits != "" {
		failure = fmt.Errorf("%w; %s", failure, limits)
	}
	cache, _ := programs.CacheDir(c.opts) // it holds the record
	dir := cmp.Or(c.opts.LogDir, filepath.Join(cache, "kind", "logs", c.KindName))
	_ = c.CollectLogs(ctx, dir) // a broken node gives only some
	if saved, _ := os.ReadDir(dir); len(saved) == 0 {
		return failure
	}
	return fmt.Errorf("%w; the nodes' logs are in %s", failure, dir)
}

// prepare gets all that the cluster needs, so that what is missing shows before a container is made.
func prepare(ctx context.Context, spec clusters.Spec, config *v1alpha4.Cluster, opts clusters.Options) (engine, error) {
	e, err := findEngine(ctx)
	if err != nil {
		return "", err
	}
	if err := e.checkImages(ctx, spec.Images); err != nil {
		return "", err
	}
	var ensured []string
	for _, node := range config.Nodes {
		if !slices.Contains(ensured, node.Image) {
			if err := e.ensureNodeImage(ctx, node.Image, opts); err != nil {
				return "", err
			}
			ensured = append(ensured, node.Image)
		}
	}
	if spec.SimulatedNodes+spec.GroupedNodes() > 0 {
		_, err = kwokPath(ctx, opts)
	}
	return e, err
}

func (c *cluster) start(ctx context.Context, config *v1alpha4.Cluster) error {
	if err := c.runKind(ctx, config); err != nil {
		return err
	}
	if err := c.connect(ctx); err != nil {
		return err
	}
	if err := c.loadImages(ctx, c.Spec.Images); err != nil {
		return err
	}
	if err := await(ctx, c.describe); err != nil {
		return err
	}
	if !isVersion(c.Version, c.Spec.KubernetesVersion) {
		return fmt.Errorf("the node image holds Kubernetes %s, not %s: name another image, or no version", c.Version, c.Spec.KubernetesVersion)
	}
	for _, group := range append([]clusters.NodeGroup{{Name: "simulated", Count: c.Spec.SimulatedNodes}}, c.Spec.NodeGroups...) {
		if group.Count == 0 {
			continue
		}
		programs.Say(c.opts, "adding %d %s nodes", group.Count, group.Name)
		if err := c.addNodes(ctx, simnodes.Names(group.Name, group.Count), group); err != nil {
			return err
		}
	}
	if err := await(ctx, func(ctx context.Context) error { return c.takesPods(ctx, config.Networking.DisableDefaultCNI) }); err != nil {
		return err
	}
	c.Ready = true
	return c.save()
}

// runKind runs kind's Create, which takes no context. To cancel it, the containers are pulled from under it.
func (c *cluster) runKind(ctx context.Context, config *v1alpha4.Cluster) error {
	// Clusters take turns to make their containers: on Podman, two that both create kind's network clash.
	turn := flock.New(filepath.Dir(c.dir) + ".lock")
	defer turn.Close()
	if _, err := turn.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	stages := &stageLogger{opts: c.opts, turn: turn}
	done := make(chan error, 1)
	go func() {
		done <- c.Engine.provider(stages).Create(c.KindName,
			kindcluster.CreateWithV1Alpha4Config(config),
			kindcluster.CreateWithKubeconfigPath(filepath.Join(c.dir, kubeconfigFile)),
			kindcluster.CreateWithRetain(true))
	}()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		c.abort(ctx, stages, done)
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil && !stages.nodesMade.Load() {
		c.outwaitStragglers(ctx)
	}
	return oneLine(err)
}

// abort makes kind give up, and waits until it has.
func (c *cluster) abort(ctx context.Context, stages *stageLogger, done <-chan error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeLimit)
	defer cancel()
	for {
		// A failure any earlier would leave kind's other goroutines making containers.
		if stages.nodesMade.Load() {
			_, _ = c.Engine.remove(ctx, c.KindName) // Create removes them again, and reports what stays
		}
		select {
		case <-done:
			return
		case <-ctx.Done():
			return
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// outwaitStragglers removes containers until no more appear.
// kind returns at the first node that fails, while it is still making the others.
func (c *cluster) outwaitStragglers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeLimit)
	defer cancel()
	for quiet := 0; quiet < 4 && ctx.Err() == nil; quiet++ {
		time.Sleep(500 * time.Millisecond)
		if found, _ := c.Engine.remove(ctx, c.KindName); found {
			quiet = 0
		}
	}
}

// stageLogger passes on the stages that kind announces, and notes when all containers exist.
type stageLogger struct {
	kindlog.NoopLogger
	kindlog.NoopInfoLogger
	opts      clusters.Options
	turn      *flock.Flock
	nodesMade atomic.Bool
}

func (l *stageLogger) V(level kindlog.Level) kindlog.InfoLogger {
	if level > 0 {
		return kindlog.NoopInfoLogger{}
	}
	return l
}

func (l *stageLogger) Infof(format string, args ...any) {
	line := strings.TrimSpace(fmt.Sprintf(format, args...))
	if strings.HasPrefix(line, "✓ Preparing nodes") {
		l.nodesMade.Store(true)
		_ = l.turn.Unlock() // runKind closes it too
	}
	if stage, starts := strings.CutPrefix(line, "• "); starts {
		stage = strings.TrimRightFunc(stage, func(r rune) bool { return r > unicode.MaxASCII || r == ' ' || r == '.' })
		programs.Say(l.opts, "kind: %s", stage)
	}
}

// oneLine cuts one of kind's errors down to what failed and what the command said of it.
func oneLine(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	if failed := kindexec.RunErrorForError(err); failed != nil {
		text = strings.Replace(text, failed.Error(), cmp.Or(tellingLine(string(failed.Output)), failed.Inner.Error()), 1)
	} else if !strings.Contains(text, "\n") {
		return err
	}
	return errors.New(strings.Join(strings.Fields(text), " "))
}

// untilCancelled waits for a call into kind that takes no context, or leaves it behind when ctx ends.
func untilCancelled(ctx context.Context, call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// await polls check until it returns nil.
func await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, readyLimit, fmt.Errorf("gave up after %s", readyLimit))
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, 30*time.Second)
		err := check(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if !times.Sleep(ctx, 250*time.Millisecond) {
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
	}
}
