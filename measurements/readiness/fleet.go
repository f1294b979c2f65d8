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

	// unready says why not all clusters are ready. It is empty if they are.
	unready string
	// inStreak is set while some cluster's latest probes oppose its state, but are too few to change it.
	inStreak bool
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
		query := framework.Query{Namespace: s.Namespace, LabelSelector: s.LabelSelector}
		f.secrets = fold.Watch(sources, secretView, query, f.onSecret)
	}
	connectionBroke.Listen(sources, nil, f.suspectOutage)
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
	// A streak that is under way gets the time to reach its threshold or to break off.
	threshold := max(f.config.FailureThreshold, f.config.SuccessThreshold)
	longestStreak := time.Duration(threshold) * (f.config.Period + f.config.Timeout)
	return fold.Wait{
		Timeout: config.Wait + longestStreak,
		Done:    func() bool { return !f.inStreak && (!waiting || f.unready == "") },
	}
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

// recheck updates unready and wavering after a probe or a change of membership. A wait then only has to read the two.
func (f *fleet) recheck() {
	f.unready, f.inStreak = "", false
	members := 0
	for _, c := range f.clusters {
		if !c.member {
			continue
		}
		members++
		f.inStreak = f.inStreak || c.streak > 0
		if f.unready == "" {
			f.unready = c.whyUnready()
		}
	}
	if members == 0 {
		f.unready = "there is no cluster"
	}
}
