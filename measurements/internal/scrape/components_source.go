package scrape

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/endpoint"
	"github.com/plimsoll/plimsoll/framework/fold"
)

const timeout = 30 * time.Second

// Round is one reading of all targets.
type Round struct {
	Pages []Page
	// LastPages were read before this round, from targets that a fault was about to strike.
	LastPages []Page
	// Ended are the targets that have ended since the last round.
	Ended []string
	// Unseen adds up the time so far in which a target may have counted after its last answer,
	// because it then ended or is not ready.
	Unseen time.Duration
	// Unread says why components are left out from now on.
	Unread []string
	// Servers counts the live API servers. If it is 0, WhyNoServers says why they cannot be counted.
	Servers      int
	WhyNoServers string
}

// Components reads the API server as any client does, and other components through the provider.
// A component that cannot be read in the first round is left out from then on. That round
// fails only if no component could be read, and the cluster should have given access to one.
func Components(env *framework.Env, period time.Duration, families []Family, components ...clusters.Component) fold.Probe[Round] {
	r := &componentReader{env: env, families: families, components: components, servers: apiServers{env: env, families: families}}
	return fold.Probe[Round]{Read: r.read, Period: period, Cumulative: true, Close: func() { closeAll(r.servers.clients) }}
}

type componentReader struct {
	env        *framework.Env
	families   []Family
	components []clusters.Component
	servers    apiServers
	rounds     int
}

func (r *componentReader) read(ctx context.Context) (round Round, firstErr error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	r.rounds++
	var readable []clusters.Component
	for _, component := range r.components {
		err := r.readOne(ctx, component, &round)
		if err == nil {
			readable = append(readable, component)
			continue
		}
		if firstErr == nil && !errors.Is(err, endpoint.ErrNoAccess) {
			firstErr = fmt.Errorf("the %s's metrics could not be read: %w", component, err)
		}
		if r.rounds == 1 {
			round.Unread = append(round.Unread, fmt.Sprintf("%s: %v", component, err))
		}
	}
	if r.rounds == 1 {
		r.components = readable
		if len(round.Pages) > 0 {
			return round, nil
		}
	}
	return round, firstErr
}

func (r *componentReader) readOne(ctx context.Context, component clusters.Component, round *Round) error {
	if component == clusters.APIServer {
		return r.servers.read(ctx, round)
	}
	text, err := endpoint.Provided(r.env.Options().Cluster, component)(ctx, "/metrics")
	if err != nil {
		return err
	}
	_, err = round.add(r.env, string(component), text, r.families)
	return err
}

// add parses a target's answer, and keeps it if it is from a process that has not answered in this round.
func (r *Round) add(env *framework.Env, target string, text io.Reader, families []Family) (isNew bool, err error) {
	page, err := parse(text, families)
	if err != nil {
		return false, err
	}
	page.Target = target
	page.At = env.Now()
	if slices.ContainsFunc(r.Pages, page.sameProcess) {
		return false, nil
	}
	r.Pages = append(r.Pages, page)
	return true, nil
}
