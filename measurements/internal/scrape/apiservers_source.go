package scrape

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net"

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
	env      *framework.Env
	families []Family
	clients  []client
	// live is how many servers there were at the last search, and most is how many ever answered in one round.
	live, most int
}

func (a *apiServers) read(ctx context.Context, round *Round) (err error) {
	kept, spare := a.clients, []client(nil)
	defer func() { closeAll(spare) }() // only now, or a balancer that picks the idlest server would pick the same again
	a.clients = nil
	for wanted := 1; len(kept) > 0 || len(a.clients) < wanted && len(spare) < maxRepeats; {
		isNew := len(kept) == 0
		if isNew {
			config := a.env.Config()
			if a.most+len(a.clients) > 0 { // the very first is the connection that the run's own clients share
				config.Dial = new(net.Dialer).DialContext
			}
			c, err := coordinationv1.NewForConfig(config)
			if kept = append(kept, c); err != nil {
				return err
			}
		}
		c, news := kept[0], false
		kept = kept[1:]
		text, failure := c.RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").MaxRetries(0).Stream(ctx)
		if failure == nil {
			news, failure = round.add(a.env, string(clusters.APIServer), text, a.families)
			text.Close()
		}
		if !news {
			if spare = append(spare, c); failure != nil && isNew && len(a.clients) == 0 {
				return failure
			}
		} else if a.clients = append(a.clients, c); len(a.clients) == 1 {
			if round.Servers, failure = endpoint.LiveServers(ctx, c.RESTClient()); failure != nil {
				round.WhyNoServers = failure.Error()
			}
			if wanted = cmp.Or(round.Servers, math.MaxInt); a.most > 0 && round.Servers == a.live {
				wanted = min(wanted, a.most)
			}
		}
	}
	if a.live, a.most = round.Servers, max(a.most, len(a.clients)); len(a.clients) == 0 {
		return errors.New("no connection led to a server")
	}
	return nil
}

func closeAll(clients []client) {
	for _, c := range clients {
		utilnet.CloseIdleConnectionsFor(c.RESTClient().(*rest.RESTClient).Client.Transport)
	}
}
