package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/process"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
)

const (
	defaultNodes = 3
	maxNodes     = 20000
	// startLimit bounds the start of a component. It allows for a very busy machine.
	startLimit = 5 * time.Minute
)

// Create starts a cluster, and returns once its nodes take pods. It has 3 nodes if spec.Nodes is zero.
// An error that is not about spec or opts wraps clusters.ErrUnavailable.
func Create(ctx context.Context, spec clusters.Spec, opts clusters.Options) (clusters.Cluster, error) {
	if err := errors.Join(validate(spec), spec.Validate(), checkFree(opts)); err != nil {
		return nil, err
	}
	if err := process.Supported(); err != nil {
		return nil, unavailable(err)
	}
	spec.Name, spec.Nodes = cmp.Or(spec.Name, "main"), cmp.Or(spec.Nodes, defaultNodes)
	host, err := thisMachine()
	if err != nil {
		return nil, unavailable(err)
	}
	if err := host.checkFits(spec.Nodes+spec.GroupedNodes(), opts.Pods); err != nil {
		return nil, err
	}
	paths, err := programs.All(ctx, spec.KubernetesVersion, opts)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	programs.Say(opts, "starting a local cluster with %d simulated nodes", spec.Nodes+spec.GroupedNodes())
	for attempt := 1; ; attempt++ {
		c, err := start(ctx, spec, opts, paths, host)
		if err == nil {
			programs.Say(opts, "the local cluster runs Kubernetes %s, ready in %.1fs", c.state.Version, time.Since(began).Seconds())
			return c, nil
		}
		if refusal := refusedSetting().FindString(err.Error()); refusal != "" {
			return nil, fmt.Errorf("featureGates or runtimeConfig: this version of Kubernetes says: %s", refusal)
		}
		// Another program can take a port between its choice and its use.
		if attempt == 3 || !strings.Contains(err.Error(), "address already in use") {
			return nil, unavailable(fmt.Errorf("starting a local cluster: %w", err))
		}
	}
}

// refusedSetting matches the last words of a component that was given a gate or an API that it does not have.
func refusedSetting() *regexp.Regexp {
	return regexp.MustCompile(`(unrecognized feature gate|cannot set feature gate|` +
		`group version \S+ that has not been registered|unknown key api/|invalid value of \S+/)[^"\n]*`)
}

func unavailable(err error) error { return fmt.Errorf("%w: %w", clusters.ErrUnavailable, err) }

func validate(spec clusters.Spec) error {
	var errs []error
	if spec.Nodes < 0 || spec.Nodes > maxNodes || spec.Zones < 0 || spec.Zones > maxNodes {
		errs = append(errs, fmt.Errorf("nodes (%d) and zones (%d) must be between 0 and %d", spec.Nodes, spec.Zones, maxNodes))
	}
	if min(spec.PodsPerNode, spec.ControllerQPS) < 0 || min(spec.PodStartupDelay, spec.PodTerminationDelay, spec.JobDuration) < 0 {
		errs = append(errs, errors.New("podsPerNode, controllerQPS, podStartupDelay, podTerminationDelay and jobDuration may not be negative"))
	}
	if spec.NodeGracePeriod != 0 && spec.NodeGracePeriod < time.Second {
		errs = append(errs, fmt.Errorf("nodeGracePeriod is %s, but a node's lease lasts at least 1s", spec.NodeGracePeriod))
	}
	return errors.Join(errs...)
}

func start(ctx context.Context, spec clusters.Spec, opts clusters.Options, paths programs.Paths, host machine) (_ *cluster, err error) {
	limit := startLimit + time.Duration(spec.Nodes+spec.GroupedNodes())*100*time.Millisecond
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("not ready after %s", limit))
	defer cancel()

	group, err := newGroup(opts)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, group.Destroy())
		}
	}()
	addrs, err := freeAddresses()
	if err != nil {
		return nil, err
	}
	err = errors.Join(
		writeCredentials(group.Dir(), "plimsoll-"+cmp.Or(opts.KeepAs, spec.Name), addrs.url(programs.APIServer)),
		os.WriteFile(filepath.Join(group.Dir(), egressFile), []byte(egressConfig), 0o600),
		os.WriteFile(filepath.Join(group.Dir(), schedulerFile), schedulerConfig(spec, host), 0o600))
	if err != nil {
		return nil, err
	}
	c, err := connect(group, state{Spec: spec, Addresses: addrs, Kept: opts.KeepAs != "", Tuning: host.tuning()})
	if err != nil {
		return nil, err
	}
	if err := c.boot(ctx, commands(spec, paths, addrs, host)); err != nil {
		c.http.CloseIdleConnections()
		return nil, err
	}
	if err := c.saveState(); err != nil {
		return nil, err
	}
	c.supervise()
	return c, nil
}
