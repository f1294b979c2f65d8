package processes

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/loopback"
)

// The front ends the API server's connections itself, and picks a replica for each call.
// The API server keeps its connections for long, so a replica could not otherwise be taken out between two calls.

func (s *service) openFront() error {
	authority, err := loopback.Issue(loopback.Authority("plimsoll-webhooks"), nil)
	if err != nil {
		return err
	}
	serving, err := loopback.Issue(loopback.Server("plimsoll-front", x509.ExtKeyUsageServerAuth), authority)
	if err != nil {
		return err
	}
	certificate, err := tls.X509KeyPair(serving.CertPEM, serving.KeyPEM)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", loopback.Address(0))
	if err != nil {
		return err
	}
	s.authority, s.url = authority.CertPEM, "https://"+listener.Addr().String()
	s.front = &http.Server{
		Handler:   http.HandlerFunc(s.serve),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}},
		ErrorLog:  log.New(io.Discard, "", 0), // the API server tells its own client of a failed call
	}
	s.working.Go(func() { _ = s.front.ServeTLS(listener, "", "") }) // it ends with Close
	return nil
}

// newWebhookTransport makes the connections to one run's webhook port.
func newWebhookTransport() *http.Transport {
	return &http.Transport{
		// The port is the run's own, on loopback, and a program may serve any certificate there that it has made itself.
		TLSClientConfig:     &tls.Config{InsecureSkipVerify: true},
		MaxIdleConnsPerHost: 100,
		DisableCompression:  true,
	}
}

// serve passes one call on. If it cannot, the webhook's failurePolicy decides.
func (s *service) serve(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	var process *Process
	var target *run
	var trouble error
	err := s.set.await(r.Context(), func() (bool, error) {
		process, target = s.pick()
		isHeld := process != nil && target == nil && process.rollout != nil
		return !isHeld, nil
	})
	switch {
	case err != nil:
		trouble = fmt.Errorf("no replica was ready for %s", time.Since(began).Round(time.Second))
	case target == nil:
		http.Error(w, "no replica of the process behind Service "+s.name+" is ready", http.StatusBadGateway)
		return
	default:
		defer s.set.edit(func() { target.calls-- })
		trouble = forward(w, r, target, process.spec.Webhook.Port)
	}
	if trouble != nil && !wasWithdrawn(r, time.Since(began)) {
		process.noteFailedCall(target, fmt.Sprintf("%s: %v", r.URL.Path, trouble))
	}
}

// pick returns the process that has the Service, and its next ready run, in turn. It counts the call for that run.
// A later process has the Service from when its first replica is ready. pick needs the set's lock.
func (s *service) pick() (holder *Process, target *run) {
	for _, p := range slices.Backward(s.processes) {
		if p.alive.Err() != nil {
			continue
		}
		ready := p.runsTakingCalls()
		if len(ready) > 0 {
			s.turn++
			target = ready[s.turn%len(ready)]
			target.calls++
		}
		if target != nil || p.hasStarted {
			return p, target
		}
	}
	return nil, nil
}

// runsTakingCalls needs the set's lock.
func (p *Process) runsTakingCalls() (ready []*run) {
	for _, r := range p.replicas {
		if run := r.current; run != nil && run.takesCalls() {
			ready = append(ready, run)
		}
	}
	return ready
}

func (r *run) takesCalls() bool { return !r.retired && (r.State == Ready || r.State == Standby) }

// forward answers a call with a run's answer. It returns an error if that is one which the API server takes for a failure.
func forward(w http.ResponseWriter, r *http.Request, target *run, port string) (trouble error) {
	proxy := httputil.ReverseProxy{
		Transport: target.transport,
		Rewrite: func(call *httputil.ProxyRequest) {
			call.Out.URL.Scheme, call.Out.URL.Host = "https", loopback.Address(target.Ports[port])
		},
		ModifyResponse: func(answer *http.Response) error {
			if answer.StatusCode >= http.StatusBadRequest {
				trouble = fmt.Errorf("replica %d answered %s", target.Replica, answer.Status)
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			trouble = fmt.Errorf("replica %d gave no answer: %w", target.Replica, err)
			http.Error(w, trouble.Error(), http.StatusBadGateway)
		},
		ErrorLog: log.New(io.Discard, "", 0),
	}
	proxy.ServeHTTP(w, r)
	return trouble
}

// wasWithdrawn reports whether the API server gave a call up before its time was over, as it does when its own client leaves.
func wasWithdrawn(r *http.Request, after time.Duration) bool {
	timeout, _ := time.ParseDuration(r.URL.Query().Get("timeout")) // rounded up to whole seconds
	return context.Cause(r.Context()) != nil && after < timeout*9/10
}
