package conformance

import (
	"time"

	"github.com/plimsoll/plimsoll/framework/sent"
)

func (fixtures) Scrape() fixture {
	return fixture{params: "component: apiserver, metrics: [apiserver_request_total], by: [verb]", asks: true, selfFed: true}
}

func (fixtures) Profile() fixture {
	return fixture{params: "component: apiserver, profiles: [goroutine]", asks: true, selfFed: true}
}

func (fixtures) RequestLatency() fixture {
	// The run's own acts reach it with no watch in between, so there is no gap to plant.
	return fixture{healthy: func(w *world) {
		sent.Requests.Announce(w.env, sent.Request{Verb: "get", Resource: "pods", Latency: time.Second, Service: time.Second})
	}}
}
