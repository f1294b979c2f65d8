// Package faultproxy stands between a client and a real API server, and misbehaves when a test tells it to.
package faultproxy

import (
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/plimsoll/plimsoll/internal/times"
)

// Proxy forwards requests on loopback. Until a fault is asked for, it changes nothing.
type Proxy struct {
	t       testing.TB
	server  *httptest.Server
	forward *httputil.ReverseProxy
	token   string

	mu      sync.Mutex
	faults  faults
	watches map[*watch]struct{}
}

type faults struct {
	watchDelay, requestDelay time.Duration
	refuseWith, refusals     int
	lostReplies              int
	stallNew                 bool
	// expired holds the paths whose next watch is told that its version is too old.
	expired map[string]int
}

// New starts a proxy in front of the server that upstream reaches. The test's clean-up stops it.
func New(t testing.TB, upstream *rest.Config) *Proxy {
	t.Helper()
	upstream = rest.CopyConfig(upstream)
	upstream.DisableCompression = true
	target, _, err := rest.DefaultServerUrlFor(upstream)
	if err != nil {
		t.Fatal(err)
	}
	transport, err := rest.TransportFor(upstream)
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{t: t, token: rand.Text(), watches: map[*watch]struct{}{}}
	quiet := log.New(io.Discard, "", 0)
	p.forward = &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Authorization")
		},
		ModifyResponse: p.tamper,
		ErrorHandler:   func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.server.Config.ErrorLog = quiet
	p.server.StartTLS()
	t.Cleanup(func() {
		_ = p.server.Listener.Close()
		p.server.CloseClientConnections()
		p.server.Close()
		utilnet.CloseIdleConnectionsFor(transport)
	})
	return p
}

// Config reaches the API server through the proxy.
func (p *Proxy) Config() *rest.Config {
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	return &rest.Config{Host: p.server.URL, BearerToken: p.token, QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAData: authority}}
}

// Kubeconfig writes a kubeconfig that reaches the API server through the proxy, and returns its path.
func (p *Proxy) Kubeconfig() string {
	p.t.Helper()
	config := p.Config()
	data, err := clientcmd.Write(api.Config{
		Clusters:       map[string]*api.Cluster{"proxy": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*api.AuthInfo{"proxy": {Token: p.token}},
		Contexts:       map[string]*api.Context{"proxy": {Cluster: "proxy", AuthInfo: "proxy"}},
		CurrentContext: "proxy",
	})
	path := filepath.Join(p.t.TempDir(), "kubeconfig")
	if err == nil {
		err = os.WriteFile(path, data, 0o600)
	}
	if err != nil {
		p.t.Fatal(err)
	}
	return path
}

func (p *Proxy) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

// DelayWatches makes every byte of every watch arrive that much later.
func (p *Proxy) DelayWatches(d time.Duration) { p.locked(func() { p.faults.watchDelay = d }) }

// DelayRequests holds each request for that long before it is forwarded.
func (p *Proxy) DelayRequests(d time.Duration) { p.locked(func() { p.faults.requestDelay = d }) }

// Refuse answers the next n requests with that HTTP status. Open watches go on.
func (p *Proxy) Refuse(code, n int) {
	p.locked(func() { p.faults.refuseWith, p.faults.refusals = code, n })
}

// LoseReplies lets the next n creates succeed, and drops the connection instead of answering.
func (p *Proxy) LoseReplies(n int) { p.locked(func() { p.faults.lostReplies = n }) }

// CutWatches drops the connection of every open watch.
func (p *Proxy) CutWatches() {
	p.locked(func() {
		for w := range p.watches {
			w.cut()
		}
	})
}

// StallWatches makes the open watches silent for good, without closing them. New ones work.
func (p *Proxy) StallWatches() {
	p.locked(func() {
		for w := range p.watches {
			w.stalled.Store(true)
		}
	})
}

// StallAllWatches stalls the open watches, and every watch that is opened before Heal.
func (p *Proxy) StallAllWatches() {
	p.locked(func() { p.faults.stallNew = true })
	p.StallWatches()
}

// ExpireWatches cuts every open watch, and answers 410 when it is resumed.
func (p *Proxy) ExpireWatches() {
	p.locked(func() {
		p.faults.expired = map[string]int{}
		for w := range p.watches {
			p.faults.expired[w.selection]++
			w.cut()
		}
	})
}

// Heal ends the faults that apply to new requests. A stalled watch stays so: its client has to notice.
func (p *Proxy) Heal() { p.locked(func() { p.faults = faults{} }) }

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	var code int
	var delay time.Duration
	var expired bool
	p.locked(func() {
		delay = p.faults.requestDelay
		switch {
		case r.Header.Get("Authorization") != "Bearer "+p.token:
			code = http.StatusUnauthorized
		case p.faults.refusals > 0:
			p.faults.refusals--
			code = p.faults.refuseWith
		case isWatch(r) && p.faults.expired[selection(r)] > 0:
			p.faults.expired[selection(r)]--
			expired = true
		}
	})
	if !times.Sleep(r.Context(), delay) {
		panic(http.ErrAbortHandler) // a return would send an empty 200, which a closing TLS client can still read
	}
	switch {
	case code != 0:
		answer(w, code, status(apierrors.NewGenericServerResponse(code, r.Method, schema.GroupResource{}, "", "planted fault", 0, false)))
	case expired:
		// As from a real server, the 410 comes as an event inside a 200.
		answer(w, http.StatusOK, struct {
			Type   string        `json:"type"`
			Object metav1.Status `json:"object"`
		}{"ERROR", status(apierrors.NewResourceExpired("too old resource version"))})
	default:
		p.forward.ServeHTTP(w, r)
	}
}

func status(err *apierrors.StatusError) metav1.Status {
	err.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return err.ErrStatus
}

func answer(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body)
}

func (p *Proxy) tamper(response *http.Response) (err error) {
	p.locked(func() {
		switch {
		case isWatch(response.Request) && response.StatusCode == http.StatusOK:
			response.Body = p.intercept(response)
		case response.StatusCode == http.StatusCreated && p.faults.lostReplies > 0:
			p.faults.lostReplies--
			err = errPlanted
		}
	})
	return err
}

func isWatch(r *http.Request) bool {
	value := r.URL.Query().Get("watch")
	return value == "true" || value == "1"
}

func selection(r *http.Request) string {
	query := r.URL.Query()
	return strings.Join([]string{r.URL.Path, query.Get("labelSelector"), query.Get("fieldSelector")}, "\n")
}
