package scrape

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/endpoint"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/exposition"
)

const timeout = 30 * time.Second

// Round is one reading of all targets.
type Round struct {
	Pages []Page
	// LastPages were read before this round, from targets that a fault was about to strike.
	LastPages []Page
	// Interim has such readings that cover all instances, as the sum of a gauge needs. They are not in LastPages.
	Interim [][]Page `json:",omitempty"`
	// Senseless says where a page made no sense.
	Senseless string `json:",omitempty"`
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
	return readComponents(env, period, Request{Families: families}, components)
}

func readComponents(env *framework.Env, period time.Duration, request Request, components []clusters.Component) fold.Probe[Round] {
	r := &componentReader{env: env, request: request, components: components, servers: apiServers{env: env, request: request}}
	return fold.Probe[Round]{Read: r.read, Period: period, Cumulative: true, Close: func() { closeAll(r.servers.clients) }}
}

type componentReader struct {
	env        *framework.Env
	request    Request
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
	body, err := endpoint.Provided(r.env.Options().Cluster, component)(ctx, "/metrics", r.request.accept())
	if err != nil {
		return err
	}
	_, err = round.add(r.env, string(component), body, r.request)
	return err
}

// noteSenseless keeps the first error that is about what a page says.
func (r *Round) noteSenseless(err error) {
	if fault, ok := errs.As[*exposition.Error](err); ok && r.Senseless == "" {
		r.Senseless = fault.Error()
	}
}

// add parses a target's answer, and keeps it if it is from a process that has not answered in this round.
func (r *Round) add(env *framework.Env, target string, body endpoint.Body, request Request) (isNew bool, err error) {
	page, err := request.parse(body)
	if err != nil {
		r.noteSenseless(err)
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
