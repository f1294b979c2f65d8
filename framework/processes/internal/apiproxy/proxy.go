// Package apiproxy stands between a process and the API server. It counts and logs requests, and can disturb them.
package apiproxy

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/internal/loopback"
)

// maxKinds bounds the counts of a process that makes its paths up. Later resources count as other.
const maxKinds = 2000

// Process is what a proxy is told of the process that it serves.
type Process struct {
	Name string
	// ReaderToken is the token with which Plimsoll reads the process's metrics. The proxy itself answers a TokenReview of it.
	ReaderToken string
	// Log is given each write, each refusal and each request that a fault was aimed at, before the process hears the answer.
	Log func(Request)
}

// Proxy serves on loopback until Close.
type Proxy struct {
	url      string
	server   *http.Server
	forward  *httputil.ReverseProxy
	upstream upstream
	process  Process
	bytes    atomic.Int64

	mu      sync.Mutex
	callers map[[sha256.Size]byte]*caller // by digest, so that the time of a look-up tells nothing of a token
	counts  map[Call]int64
	changes int64
	leases  map[string]Holder
	watches map[*watch]struct{}
	// versions has the newest resource version that a write's reply has shown of each resource.
	versions map[schema.GroupResource]uint64
	activity activity
	faults   []*Disturbance
	// changed is closed and replaced whenever a request or an event that a fault holds back may be free to go.
	changed chan struct{}
}

// caller is one run of a replica.
type caller struct {
	replica   int
	admitted  time.Time
	dismissed atomic.Bool
	// frozen counts the calls of [Traffic.Taken] that its writes wait for. The proxy's lock guards it.
	frozen int
}

// Start listens on a free port, and sends what it is asked on to the server of config, with config's credentials.
func Start(config *rest.Config, serving *loopback.Credential, process Process) (*Proxy, error) {
	target, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(serving.CertPEM, serving.KeyPEM)
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		process: process, callers: map[[sha256.Size]byte]*caller{}, counts: map[Call]int64{},
		leases: map[string]Holder{}, watches: map[*watch]struct{}{}, versions: map[schema.GroupResource]uint64{},
		activity: newActivity(), changed: make(chan struct{}),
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
	digest, c := sha256.Sum256([]byte(token)), &caller{replica: replica, admitted: time.Now()}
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

// Changes counts the writes so far that were work and changed something.
func (p *Proxy) Changes() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.changes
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
		refuse(w, statusOf(http.StatusUnauthorized, "this proxy serves only the process that it was made for"))
		return
	}
	req := &request{Request: Request{At: time.Now(), Process: p.process.Name, Replica: known.replica}, caller: known}
	r = r.WithContext(context.WithValue(r.Context(), requestKey{}, req))
	r.Body = &countedBody{r.Body, &p.bytes}
	req.classify(r)
	if req.Writes() || req.Verb == "watch" {
		r.Header.Del("Accept-Encoding") // the proxy reads these answers
	}

	p.arrive(req)
	defer p.depart(req)
	p.aim(r.Context(), req)
	code := p.applyFaults(r, req)
	req.At = time.Now()
	if code == 0 {
		p.forward.ServeHTTP(w, r)
		return
	}
	status := injectedStatus(code, req.Request)
	req.noteRefusal(status)
	p.finish(req, code)
	refuse(w, status)
}

func (p *Proxy) arrive(req *request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	req.Watched = req.Writes() && p.isWatched(req)
	p.activity.noteArrival(req)
}

func (p *Proxy) depart(req *request) {
	p.finish(req, 0) // in case it was given up with no answer of any kind
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.activity.inFlight, req)
}

// RoundTrip is the reverse proxy's way to the server.
func (p *Proxy) RoundTrip(r *http.Request) (*http.Response, error) {
	req := requestOf(r)
	if req.Writes() && req.Verb != "create" && req.precondition == "" {
		req.knownVersion = p.knownVersion(req)
	}
	switch {
	case req.caller.dismissed.Load():
		return nil, context.Canceled
	case r.Header.Get("Upgrade") != "":
		return p.upstream.upgrades.RoundTrip(r)
	default:
		return p.upstream.plain.RoundTrip(r)
	}
}

// finish counts and logs a request, before the process hears the answer. Only its first call for a request does anything.
func (p *Proxy) finish(req *request, code int) {
	if req.isAnswered {
		return
	}
	req.isAnswered, req.Code = true, code
	p.mu.Lock()
	p.count(req)
	found := p.leave(req)
	p.activity.noteAnswer(req)
	if version := versionNumber(req.ResourceVersion); version > p.versions[req.resource] {
		p.versions[req.resource] = version
	}
	p.mu.Unlock()

	isAimedAt := slices.ContainsFunc(found, func(d *Disturbance) bool { return d.traffic.Nth > 0 })
	if req.Writes() || req.IsRefused() || isAimedAt {
		p.process.Log(req.Request)
	}
	for _, d := range found {
		d.act(req)
	}
}

// count needs the lock.
func (p *Proxy) count(req *request) {
	call := req.call()
	if p.counts[call] == 0 && len(p.counts) >= maxKinds {
		call.Resource = otherResource
	}
	p.counts[call]++
	if req.DoesWork() && req.Changed {
		p.changes++
	}
	if req.streamsList && req.Code == http.StatusOK { // it stands for a list, and for the watch that follows the list
		call.Verb = "list"
		p.counts[call]++
	}
}

func (p *Proxy) answered(response *http.Response) error {
	req := requestOf(response.Request)
	succeeded := response.StatusCode/100 == 2
	switch {
	case succeeded:
		if err := p.accepted(req, response); err != nil {
			return err
		}
	case response.StatusCode >= http.StatusBadRequest:
		req.readRefusal(peek(&response.Body, response.Header))
	}
	p.finish(req, response.StatusCode)
	if response.StatusCode == http.StatusSwitchingProtocols {
		return nil // the body is the connection itself
	}
	response.Body = &countedBody{response.Body, &p.bytes}
	if succeeded && req.Verb == "watch" {
		response.Body = p.newWatch(response)
	}
	return nil
}

// accepted reads the reply to a write, and loses it if a fault says so. The replies to reads stream through unread.
func (p *Proxy) accepted(req *request, response *http.Response) error {
	if req.Writes() {
		req.readReply(peek(&response.Body, response.Header))
	}
	if err := p.inspect(req, response); err != nil {
		return err
	}
	if code := p.lostReplyCode(req); code != 0 {
		replaceReply(response, injectedStatus(code, req.Request))
	}
	return nil
}

func (p *Proxy) unanswered(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil || errors.Is(err, context.Canceled) {
		p.finish(requestOf(r), 0)
	} else {
		p.finish(requestOf(r), http.StatusBadGateway)
	}
	refuse(w, statusOf(http.StatusBadGateway, "the API server gave no answer: "+err.Error()))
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
