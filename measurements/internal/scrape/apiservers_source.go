package scrape

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net"
	"net/http"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/endpoint"
)

// maxRepeats is how many new connections may lead to known servers before the search for others ends.
const maxRepeats = 8

type client = *coordinationv1.CoordinationV1Client

// apiServers keeps a connection to each API server, as a TCP balancer sends all requests of a connection to one.
type apiServers struct {
	env     *framework.Env
	request Request
	clients []client
	// live is how many servers there were in the last round, and most is how many ever answered in one round.
	live, most int
}

// read scrapes over each connection that it has kept, and then opens new ones until it has reached every server.
func (a *apiServers) read(ctx context.Context, round *Round) error {
	search := serverSearch{apiServers: a, round: round, wanted: 1}
	// These are closed only at the end, or a balancer that picks the idlest server would pick the same one again.
	defer func() { closeAll(search.useless) }()

	kept := a.clients
	a.clients = nil
	for _, c := range kept {
		_ = search.try(ctx, c) // a new connection takes the place of one that fails
	}
	for len(a.clients) < search.wanted && len(search.useless) < maxRepeats {
		c, err := a.connect()
		if err != nil {
			return err
		}
		if err := search.try(ctx, c); err != nil && len(a.clients) == 0 {
			return err
		}
	}
	a.live = round.Servers
	a.most = max(a.most, len(a.clients))
	if len(a.clients) == 0 {
		return errors.New("no connection led to a server")
	}
	return nil
}

func (a *apiServers) connect() (client, error) {
	config := a.env.Config()
	// The very first client uses the connection that the run's own clients share. A dialer gives any other its own.
	if a.most+len(a.clients) > 0 {
		config.Dial = new(net.Dialer).DialContext
	}
	return coordinationv1.NewForConfig(config)
}

// serverSearch is one round's search for the API servers.
type serverSearch struct {
	*apiServers
	round *Round
	// wanted is how many servers to look for.
	wanted int
	// useless are the connections that failed, or led to a server that had answered already.
	useless []client
}

// try scrapes over a connection, and keeps the connection if it leads to another server.
func (s *serverSearch) try(ctx context.Context, c client) error {
	isNew, err := s.scrape(ctx, c)
	if !isNew {
		s.useless = append(s.useless, c)
		return err
	}
	s.clients = append(s.clients, c)
	if len(s.clients) == 1 {
		s.countServers(ctx, c)
	}
	return nil
}

func (s *serverSearch) scrape(ctx context.Context, c client) (isNew bool, err error) {
	address := c.RESTClient().Get().AbsPath("/metrics").URL().String()
	body, err := endpoint.Open(ctx, httpClientOf(c), address, "", s.request.accept())
	if err != nil {
		return false, err
	}
	defer body.Close()
	return s.round.add(s.env, string(clusters.APIServer), body, s.request)
}

func (s *serverSearch) countServers(ctx context.Context, c client) {
	live, err := endpoint.LiveServers(ctx, c.RESTClient())
	if err != nil {
		s.round.WhyNoServers = err.Error()
	}
	s.round.Servers = live
	s.wanted = cmp.Or(live, math.MaxInt)
	// While the servers stay as they are, those that no earlier round reached are not looked for again.
	if s.most > 0 && live == s.live {
		s.wanted = min(s.wanted, s.most)
	}
}

func httpClientOf(c client) *http.Client { return c.RESTClient().(*rest.RESTClient).Client }

func closeAll(clients []client) {
	for _, c := range clients {
		utilnet.CloseIdleConnectionsFor(httpClientOf(c).Transport)
	}
}
