// Package apiproxy stands between a process and the API server. It counts every request, and can disturb them.
package apiproxy

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/internal/loopback"
)

// maxKinds bounds the counts of a process that makes its paths up. Later resources count as other.
const maxKinds = 2000

// Proxy serves on loopback until Close.
type Proxy struct {
	url      string
	server   *http.Server
	forward  *httputil.ReverseProxy
	upstream upstream
	// readerToken is the token with which Plimsoll reads the process's metrics. The proxy itself answers a TokenReview of it.
	readerToken string
	bytes       atomic.Int64

	mu      sync.Mutex
	callers map[[sha256.Size]byte]*caller // by digest, so that the time of a look-up tells nothing of a token
	counts  map[Call]int64
	leases  map[string]Holder
	watches map[*watch]struct{}
	faults  []*fault
	// faultsChanged is closed and replaced whenever faults is.
	faultsChanged chan struct{}
	writeTrigger  *writeTrigger
}

// caller is one run of a replica.
type caller struct {
	replica   int
	dismissed atomic.Bool
}

// Start listens on a free port, and sends what it is asked on to the server of config, with config's credentials.
func Start(config *rest.Config, serving *loopback.Credential, readerToken string) (*Proxy, error) {
	target, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(serving.CertPEM, serving.KeyPEM)
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		readerToken: readerToken, callers: map[[sha256.Size]byte]*caller{}, counts: map[Call]int64{},
		leases: map[string]Holder{}, watches: map[*watch]struct{}{}, faultsChanged: make(chan struct{}),
	}
	p.upstream, err = newUpstream(config)
	if err != nil {
		return nil, err
	}
	silent := log.New(io.Discard, "", 0) // a killed process breaks its connections, which is no news
	p.forward = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Authorization")
		},
		Transport: p, ModifyResponse: p.answered, ErrorHandler: p.unanswered, BufferPool: &buffers{}, ErrorLog: silent,
	}
	listener, err := net.Listen("tcp", loopback.Address(0))
	if err != nil {
		return nil, err
	}
	p.url = "https://" + listener.Addr().String()
	p.server = &http.Server{
		Handler: http.HandlerFunc(p.serve), TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}, ErrorLog: silent,
	}
	go func() { _ = p.server.ServeTLS(listener, "", "") }() // it ends with Close
	return p, nil
}

// URL is where the proxy listens.
func (p *Proxy) URL() string { return p.url }

// Admit returns a new bearer token, by which the proxy knows a replica. After dismiss, nothing more
// that was sent with it reaches the server, not even what a fault has held back.
func (p *Proxy) Admit(replica int) (token string, dismiss func()) {
	token = rand.Text()
	digest, c := sha256.Sum256([]byte(token)), &caller{replica: replica}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.callers[digest] = c
	return token, func() {
		c.dismissed.Store(true)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.callers, digest)
	}
}

// Counts returns the calls so far, and the bytes of their bodies in both directions.
// A call counts before its caller hears the answer, and a watch when it opens.
func (p *Proxy) Counts() (calls map[Call]int64, bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.counts), p.bytes.Load()
}

// Close drops every connection.
func (p *Proxy) Close() {
	_ = p.server.Close()
	utilnet.CloseIdleConnectionsFor(p.upstream.plain)
	utilnet.CloseIdleConnectionsFor(p.upstream.upgrades)
}

type requestKey struct{}

func requestOf(r *http.Request) *request { return r.Context().Value(requestKey{}).(*request) }

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	p.mu.Lock()
	known := p.callers[sha256.Sum256([]byte(token))]
	p.mu.Unlock()
	if known == nil {
		refuse(w, http.StatusUnauthorized, "this proxy serves only the process that it was made for")
		return
	}
	var req request
	r = r.WithContext(context.WithValue(r.Context(), requestKey{}, &req))
	r.Body = &countedBody{r.Body, &p.bytes}
	req = classify(r)
	req.caller = known

	code := p.applyFaults(r.Context(), req.caller)
	if code != 0 {
		p.count(&req, code)
		refuse(w, code, "the fault apiTraffic failed this request")
		return
	}
	p.forward.ServeHTTP(w, r)
}

// RoundTrip is the reverse proxy's way to the server.
func (p *Proxy) RoundTrip(r *http.Request) (*http.Response, error) {
	p.mu.Lock()
	trigger := p.writeTrigger
	p.mu.Unlock()
	if trigger.covers(requestOf(r)) {
		return trigger.pass(r, p.send)
	}
	return p.send(r)
}

func (p *Proxy) send(r *http.Request) (*http.Response, error) {
	switch {
	case requestOf(r).caller.dismissed.Load():
		return nil, context.Canceled
	case r.Header.Get("Upgrade") != "":
		return p.upstream.upgrades.RoundTrip(r)
	default:
		return p.upstream.plain.RoundTrip(r)
	}
}

func (p *Proxy) count(req *request, code int) {
	req.Code = code
	call := req.Call
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.counts[call] == 0 && len(p.counts) >= maxKinds {
		call.Resource = otherResource
	}
	p.counts[call]++
	if req.streamsList && code == http.StatusOK { // it stands for a list, and for the watch that follows the list
		call.Verb = "list"
		p.counts[call]++
	}
}

func (p *Proxy) answered(response *http.Response) error {
	req := requestOf(response.Request)
	succeeded := response.StatusCode/100 == 2
	if succeeded {
		if err := p.inspect(req, response); err != nil {
			return err
		}
	}
	p.count(req, response.StatusCode)
	if response.StatusCode == http.StatusSwitchingProtocols {
		return nil // the body is the connection itself
	}
	response.Body = &countedBody{response.Body, &p.bytes}
	if succeeded && req.Verb == "watch" {
		response.Body = p.newWatch(response)
	}
	return nil
}

func (p *Proxy) unanswered(w http.ResponseWriter, r *http.Request, err error) {
	switch req := requestOf(r); {
	case req.Code != 0: // counted already, and then its upgrade failed
	case r.Context().Err() != nil || errors.Is(err, context.Canceled):
		p.count(req, 0)
	default:
		p.count(req, http.StatusBadGateway)
	}
	refuse(w, http.StatusBadGateway, "the API server gave no answer: "+err.Error())
}

// refuse answers as the API server would, so that clients tell the error's kind.
func refuse(w http.ResponseWriter, code int, message string) {
	status := apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", "", 0, false).Status()
	status.TypeMeta, status.Message = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, message
	w.Header().Set("Content-Type", "application/json")
	if code == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(status) // the caller may have left
}

// upstream reaches the API server. An upgrade, as for exec, cannot travel over HTTP/2.
type upstream struct{ plain, upgrades http.RoundTripper }

func newUpstream(config *rest.Config) (u upstream, err error) {
	config = rest.CopyConfig(config)
	config.DisableCompression = true          // that is between the process and the server
	config.Dial = new(net.Dialer).DialContext // or client-go would share the run's own connection
	u.plain, err = rest.TransportFor(config)
	if err != nil {
		return u, err
	}
	config.NextProtos = []string{"http/1.1"}
	u.upgrades, err = rest.TransportFor(config)
	return u, err
}

type countedBody struct {
	io.ReadCloser
	total *atomic.Int64
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.total.Add(int64(n))
	return n, err
}

const bufferSize = 32 << 10

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
