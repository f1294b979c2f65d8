package kube

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// Traffic is what a client's connections are tuned for.
type Traffic int

const (
	// Requests are ordinary reads and writes. They share HTTP/2 connections, and are not compressed.
	Requests Traffic = iota
	// ReadLoad is reads at a high rate. It is like Requests, and also sends several requests in one system call.
	ReadLoad
	// Watches each get an HTTP/1 connection, so that cancelling a stalled watch really drops its connection.
	// That also costs less CPU than HTTP/2. Replies are compressed, unless the server is on this machine.
	Watches
)

func newTransport(config *rest.Config, traffic Traffic, host string) (http.RoundTripper, error) {
	config = rest.CopyConfig(config)
	if traffic == Watches {
		config.NextProtos = []string{"http/1.1"}
		config.DisableCompression = config.DisableCompression || net.ParseIP(host).IsLoopback()
		return rest.TransportFor(config)
	}
	config.DisableCompression = true
	if traffic == ReadLoad {
		config.Dial = withBatching(config.Dial)
	}
	return newLimitedTransport(config)
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func withBatching(dial dialFunc) dialFunc {
	if dial == nil {
		dial = (&net.Dialer{Timeout: attemptTimeout}).DialContext
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &batchingConn{Conn: conn}, nil
	}
}

// limitedTransport opens one HTTP/2 connection at a time. By itself, Go opens a connection for every request that
// finds the other connections full. A short stall would then end in hundreds of TLS handshakes, which would be
// measured as the server's latency.
//
// A server that turns out to speak HTTP/1 needs a connection for each request, so the limit is then lifted.
type limitedTransport struct {
	limited, unlimited http.RoundTripper
	serverIsHTTP1      atomic.Bool
}

func newLimitedTransport(config *rest.Config) (http.RoundTripper, error) {
	// client-go shares transports between equal configs, and keeps them for ever, unless the config has a proxy function.
	if config.Proxy == nil {
		config.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	unlimited, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	limited, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	// An HTTP/2 connection stops counting toward the limit once it is full. A caller's own transport is left as it is.
	if inner, ok := innermost(limited).(*http.Transport); ok && config.Transport == nil {
		inner.MaxConnsPerHost = 1
	}
	return &limitedTransport{limited: limited, unlimited: unlimited}, nil
}

func innermost(transport http.RoundTripper) http.RoundTripper {
	if wrapper, ok := transport.(utilnet.RoundTripperWrapper); ok {
		return innermost(wrapper.WrappedRoundTripper())
	}
	return transport
}

func (t *limitedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.serverIsHTTP1.Load() {
		return t.unlimited.RoundTrip(request)
	}
	response, err := t.limited.RoundTrip(request)
	if err == nil && response.ProtoMajor == 1 {
		t.serverIsHTTP1.Store(true)
	}
	return response, err
}

func (t *limitedTransport) CloseIdleConnections() {
	utilnet.CloseIdleConnectionsFor(t.limited)
	utilnet.CloseIdleConnectionsFor(t.unlimited)
}
