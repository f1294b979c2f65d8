package readiness

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
)

// fleet is the fold of ClusterReadiness.
type fleet struct {
	config  Config
	sources *fold.Sources
	secrets *fold.Source
	// clusters are in order of name, and include those that have left.
	clusters []*cluster
	// shadowed are Secrets whose name another cluster already has.
	shadowed map[string]bool

	// unready says why not all clusters are ready, and wavering that a run of probes is short of its threshold.
	unready  string
	wavering bool
}

func (f *fleet) Attach(sources *fold.Sources, config Config) error {
	*f = fleet{config: config.withDefaults(), sources: sources, shadowed: map[string]bool{}}
	names := config.Clusters
	if len(names) == 0 && config.Secrets == nil && config.Configs == nil {
		names = []string{sources.Env().Name()}
	}
	for _, name := range names {
		peer, err := sources.Env().Peer(name)
		if err != nil {
			return err
		}
		if err := f.joinPeer(peer); err != nil {
			return fmt.Errorf("cluster %s: %w", name, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(config.Configs)) {
		if err := f.add(name, config.Configs[name]); err != nil {
			return err
		}
	}
	if s := config.Secrets; s != nil {
		f.secrets = fold.Watch(sources, secretView, framework.Query{Namespace: s.Namespace, LabelSelector: s.LabelSelector}, f.onSecret)
	}
	connectionBroke.Listen(sources, nil, f.alarm)
	f.recheck()
	return nil
}

func (*fleet) Adjust(start, next Config) (Config, error) {
	if params.FixedChanged(start.withDefaults(), next.withDefaults()) {
		return next, errors.New("only wait can change after ClusterReadiness has started")
	}
	return next, nil
}

func (f *fleet) Wait(config Config) fold.Wait {
	waiting := config.Wait > 0
	if waiting {
		f.sources.After(config.Wait, func() { waiting = false })
	}
	for _, c := range f.clusters {
		if c.member && (c.streak > 0 || waiting && c.state != Ready) {
			c.session.probes.Again()
		}
	}
	longestRun := time.Duration(max(f.config.FailureThreshold, f.config.SuccessThreshold)) * (f.config.Period + f.config.Timeout)
	return fold.Wait{Timeout: config.Wait + longestRun, Done: func() bool { return !f.wavering && (!waiting || f.unready == "") }}
}

func (f *fleet) find(name string) (at int, found bool) {
	return slices.BinarySearchFunc(f.clusters, name, func(c *cluster, name string) int { return cmp.Compare(c.name, name) })
}

// member returns the cluster of that name, or nil if none is being probed.
func (f *fleet) member(name string) *cluster {
	if at, found := f.find(name); found && f.clusters[at].member {
		return f.clusters[at]
	}
	return nil
}

// recheck follows each probe and each change of membership, so that a wait costs nothing at a node's event.
func (f *fleet) recheck() {
	f.unready, f.wavering = "", false
	members := 0
	for _, c := range f.clusters {
		if !c.member {
			continue
		}
		members++
		if f.wavering = f.wavering || c.streak > 0; f.unready == "" {
			f.unready = c.whyUnready()
		}
	}
	if members == 0 {
		f.unready = "there is no cluster"
	}
}
