package readiness

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

const (
	maxBody         = 64 << 10
	maxFailedChecks = 50
)

var failedCheck = regexp.MustCompile(`(?m)^\[-\]([\w./:-]{1,100}) failed`)

// prober asks one cluster whether it is ready.
type prober struct {
	client  *http.Client
	url     string
	timeout time.Duration
	// unusable is why the cluster's configuration gave no client.
	unusable error
}

func newProber(cluster *rest.Config, config Config) (*prober, error) {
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
	client := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return &prober{client: client, url: server.JoinPath(config.Path).String(), timeout: config.Timeout}, nil
}

func (p *prober) probe(ctx context.Context) probe {
	if p.unusable != nil {
		return probe{state: Unauthorised, message: p.unusable.Error()}
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	code, body, err := p.get(ctx)
	if err == nil {
		return classify(code, body)
	}
	p.closeConnections()
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // the URL may come from a Secret
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return probe{state: Unauthorised, message: err.Error()}
	}
	if ctx.Err() != nil {
		return probe{state: Offline, message: fmt.Sprintf("no answer in %s", p.timeout)}
	}
	return probe{state: Offline, message: err.Error()}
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
		return probe{state: Ready}
	case code == http.StatusOK:
		return probe{state: NotReady, message: answer + `, but the body is not "ok"`}
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return probe{state: Unauthorised, message: answer}
	}
	p := probe{state: NotReady, message: answer}
	for _, match := range failedCheck.FindAllStringSubmatch(body, maxFailedChecks) {
		p.failedChecks = append(p.failedChecks, strings.Clone(match[1]))
	}
	if len(p.failedChecks) > 0 {
		p.message += "; failing checks: " + strings.Join(p.failedChecks, ", ")
	}
	return p
}
