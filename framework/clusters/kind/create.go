package kind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/poll"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/simnodes"
	"github.com/plimsoll/plimsoll/internal/logdir"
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
		err = c.withLogs(ctx, err, limits)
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

// withLogs saves the logs of a creation that failed once it had nodes, which are about to go.
func (c *cluster) withLogs(ctx context.Context, failure error, limits string) error {
	ctx, cancel := context.WithTimeout(ctx, removeLimit)
	defer cancel()
	if nodes, _ := c.Engine.containers(ctx, c.KindName); len(nodes) == 0 { // also after an interruption
		return failure
	}
	if limits != "" {
		failure = fmt.Errorf("%w; %s", failure, limits)
	}
	cache, _ := programs.CacheDir(c.opts) // it holds the record
	wanted := cmp.Or(c.opts.LogDir, filepath.Join(cache, "kind", "logs", c.KindName))
	dir, _ := logdir.Save(nil, c.dir, wanted, func(dir string) error { return c.CollectLogs(ctx, dir) }) // a broken node gives only some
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
		err = canSimulate()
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

// await polls check until it returns nil.
func await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, readyLimit, fmt.Errorf("gave up after %s", readyLimit))
	defer cancel()
	return poll.Until(ctx, 250*time.Millisecond, func(ctx context.Context) error {
		attempt, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		return check(attempt)
	})
}
