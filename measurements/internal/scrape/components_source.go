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
	// Ended are the targets that have since the last round. Unseen is all the time so far in which targets
	// that have ended, or are not ready, may have counted after their last answer.
	Ended  []string
	Unseen time.Duration
	// Unread says why components are left out from now on.
	Unread []string
	// Servers counts the live API servers. If it is 0, WhyNoServers says why they cannot be counted.
	Servers      int
	WhyNoServers string
}

// Components reads the API server as any client does, and other components through the provider. Those that cannot
// be read at first are left out. That is an error only if none is left, of those that the cluster gives access to.
func Components(env *framework.Env, period time.Duration, families []Family, components ...clusters.Component) fold.Probe[Round] {
	servers, first := &apiServers{env: env, families: families}, true
	read := func(ctx context.Context) (round Round, err error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		components = slices.DeleteFunc(components, func(component clusters.Component) bool {
			var failure error
			var text io.Reader
			if component == clusters.APIServer {
				failure = servers.read(ctx, &round)
			} else if text, failure = endpoint.Provided(env.Options().Cluster, component)(ctx, "/metrics"); failure == nil {
				_, failure = round.add(env, string(component), text, families)
			}
			if failure != nil && !errors.Is(failure, endpoint.ErrNoAccess) && err == nil {
				err = fmt.Errorf("the %s's metrics could not be read: %w", component, failure)
			}
			if failure != nil && first {
				round.Unread = append(round.Unread, fmt.Sprintf("%s: %v", component, failure))
			}
			return failure != nil && first
		})
		if first && len(round.Pages) > 0 {
			err = nil
		}
		first = false
		return round, err
	}
	return fold.Probe[Round]{Read: read, Period: period, Cumulative: true, Close: func() { closeAll(servers.clients) }}
}

// add parses a target's answer, and keeps it if it is from a process that has not answered in this round.
func (r *Round) add(env *framework.Env, target string, text io.Reader, families []Family) (news bool, err error) {
	page, err := parse(text, families)
	page.Target, page.At = target, env.Now()
	if news = err == nil && !slices.ContainsFunc(r.Pages, page.sameProcess); news {
		r.Pages = append(r.Pages, page)
	}
	return news, err
}
