package readiness

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/errs"
)

const (
	maxBody         = 64 << 10
	maxFailedChecks = 50
)

var failedCheck = regexp.MustCompile(`(?m)^\[-\]([\w./:-]{1,100}) failed`)

// prober asks one cluster whether it is ready.
type prober struct {
	env        *framework.Env
	config     Config
	client     *http.Client
	url        string
	fromSecret bool
	// unusable is why the cluster's configuration gave no client.
	unusable error
	// nodes is set for a cluster from outside the run.
	nodes *remoteNodes
	// called is closed once the call that the next probe waits for has returned.
	called chan struct{}
}

func newProber(env *framework.Env, cluster *rest.Config, config Config) (*prober, error) {
	cluster = rest.CopyConfig(cluster)
	if cluster.Dial == nil {
		// With a dialer of its own the client shares no connection, so it can drop a dead one.
		cluster.Dial = (&net.Dialer{}).DialContext
	}
	server, _, err := rest.DefaultServerUrlFor(cluster)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(cluster)
	if err != nil {
		return nil, err
	}
	// A redirect is not followed, as the transport would send the credentials along.
	client := &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &prober{env: env, config: config, client: client, url: server.JoinPath(config.Path).String()}, nil
}

// poll has handle called with each probe.
func (p *prober) poll(sources *fold.Sources, handle func(probe)) *fold.Source {
	request := fold.Probe[probe]{Read: p.read, Period: p.config.Period, Close: p.closeConnections}
	return fold.Poll(sources, request, func(r fold.Reading[probe]) { handle(r.Value) })
}

// beforeNext makes a call in the background. The next probe waits for it to return.
func (p *prober) beforeNext(call func()) {
	called := make(chan struct{})
	p.called = called
	p.env.Go(func(context.Context) {
		defer close(called)
		call()
	})
}

// read returns a failed probe as a value, since that is evidence too.
func (p *prober) read(ctx context.Context) (probe, error) {
	if p.called != nil {
		select {
		case <-p.called:
		case <-ctx.Done():
			return probe{}, ctx.Err()
		}
	}
	began := p.env.Now()
	found := p.probe(ctx)
	found.Began, found.Ended = began, p.env.Now()
	if p.nodes != nil {
		found.Nodes = ptr.To(p.nodes.peek())
	}
	return found, nil
}

func (p *prober) probe(ctx context.Context) probe {
	if p.unusable != nil {
		return probe{State: Unauthorised, Message: p.unusable.Error()}
	}
	ctx, cancel := context.WithTimeout(ctx, p.config.Timeout)
	defer cancel()
	code, body, err := p.get(ctx)
	if err == nil {
		return classify(code, body)
	}
	p.closeConnections()
	if _, untrusted := errs.As[*tls.CertificateVerificationError](err); untrusted {
		return probe{State: Unauthorised, Message: p.explain(err, "the server's certificate is not trusted")}
	}
	if ctx.Err() != nil {
		return probe{State: Offline, Message: fmt.Sprintf("no answer in %s", p.config.Timeout)}
	}
	return probe{State: Offline, Message: p.explain(err, "no connection")}
}

// explain says no more than the gist of an error that can quote an address from a Secret.
func (p *prober) explain(err error, gist string) string {
	if !p.fromSecret {
		return cmp.Or(errors.Unwrap(err), err).Error() // without the URL
	}
	if cause, ok := errs.As[*os.SyscallError](err); ok {
		return gist + ": " + cause.Err.Error()
	}
	return gist
}

func (p *prober) get(ctx context.Context) (code int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url, nil)
	if err != nil {
		return 0, "", err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	return response.StatusCode, string(data), err
}

func (p *prober) closeConnections() {
	if p.client != nil {
		utilnet.CloseIdleConnectionsFor(p.client.Transport)
	}
}

func classify(code int, body string) probe {
	answer := fmt.Sprintf("%d %s", code, http.StatusText(code))
	switch {
	case code == http.StatusOK && strings.EqualFold(strings.TrimSpace(body), "ok"):
		return probe{State: Ready}
	case code == http.StatusOK:
		return probe{State: NotReady, Message: answer + `, but the body is not "ok"`}
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return probe{State: Unauthorised, Message: answer}
	}
	p := probe{State: NotReady, Message: answer}
	for _, match := range failedCheck.FindAllStringSubmatch(body, maxFailedChecks) {
		p.FailedChecks = append(p.FailedChecks, strings.Clone(match[1]))
	}
	if len(p.FailedChecks) > 0 {
		p.Message += "; failing checks: " + strings.Join(p.FailedChecks, ", ")
	}
	return p
}
