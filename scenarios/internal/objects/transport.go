package objects

import (
	"net/http"
	"sync/atomic"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// transport opens one HTTP/2 connection at a time. By itself, Go opens one for every request that finds the others full,
// so that a short stall ends in hundreds of TLS handshakes, which would be measured as the server's latency.
// A server that turns out to speak HTTP/1 needs a connection for each request, and gets it.
type transport struct {
	sparing, plain http.RoundTripper
	http1          atomic.Bool
}

func newTransport(config *rest.Config) (t *transport, err error) {
	config = rest.CopyConfig(config)
	if config.Proxy == nil { // client-go neither shares nor keeps a transport that has one
		config.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	t = &transport{}
	if t.plain, err = rest.TransportFor(config); err != nil {
		return nil, err
	}
	if t.sparing, err = rest.TransportFor(config); err != nil {
		return nil, err
	}
	inner := t.sparing
	for wrapper, wraps := inner.(utilnet.RoundTripperWrapper); wraps; wrapper, wraps = inner.(utilnet.RoundTripperWrapper) {
		inner = wrapper.WrappedRoundTripper()
	}
	// An HTTP/2 connection stops counting toward the limit once it is full. A caller's own transport is left as it is.
	if own, ok := inner.(*http.Transport); ok && config.Transport == nil {
		own.MaxConnsPerHost = 1
	}
	return t, nil
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.http1.Load() {
		return t.plain.RoundTrip(request)
	}
	response, err := t.sparing.RoundTrip(request)
	if err == nil && response.ProtoMajor == 1 {
		t.http1.Store(true)
	}
	return response, err
}

func (t *transport) CloseIdleConnections() {
	utilnet.CloseIdleConnectionsFor(t.sparing)
	utilnet.CloseIdleConnectionsFor(t.plain)
}
