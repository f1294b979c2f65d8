// Package endpoint reaches the HTTP ports on which programs serve metrics and profiles.
// It dials only the API server, loopback and a URL that the user gave: never the address of a pod or a node.
package endpoint

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/errs"
)

// Get opens a path, which may have a query. accept is the request's Accept header, or empty.
type Get func(ctx context.Context, path, accept string) (Body, error)

// Body is an answer, which the caller closes.
type Body struct {
	io.ReadCloser
	// ContentType is empty if the answer gave none.
	ContentType string
}

// ErrNoAccess means that the cluster's provider gives no way to a component.
var ErrNoAccess = errors.New("this cluster gives no access to it")

// Client reaches what runs on one cluster, or beside it.
type Client struct {
	Core     corev1client.CoreV1Interface
	cluster  clusters.Cluster
	api      *http.Client
	server   string
	loopback *http.Client
}

// NewClient sends no request. cluster may be nil.
func NewClient(config *rest.Config, cluster clusters.Cluster) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Timeout, config.Dial = -1, 0, new(net.Dialer).DialContext
	config.NextProtos = []string{"http/1.1"} // a request that is cancelled then takes its connection with it
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	c := &Client{cluster: cluster, server: strings.TrimSuffix(server.String(), "/")}
	// A program's own certificate is self-signed, and only this machine can be on loopback.
	c.loopback = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	c.api, err = rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c.Core, err = corev1client.NewForConfigAndClient(config, c.api)
	return c, err
}

// Close drops the connections.
func (c *Client) Close() {
	utilnet.CloseIdleConnectionsFor(c.api.Transport)
	c.loopback.CloseIdleConnections()
}

// Component reaches the API server as any client does, and other components through the provider.
func (c *Client) Component(component clusters.Component) Get {
	if component == clusters.APIServer {
		return func(ctx context.Context, path, accept string) (Body, error) {
			return Open(ctx, c.api, c.server+path, "", accept)
		}
	}
	return Provided(c.cluster, component)
}

// Provided reaches a component through the provider of a cluster, which may be nil.
func Provided(cluster clusters.Cluster, component clusters.Component) Get {
	return func(ctx context.Context, path, _ string) (Body, error) {
		reader, ok := cluster.(clusters.ComponentReader)
		if !ok {
			return Body{}, ErrNoAccess
		}
		body, err := reader.ReadComponent(ctx, component, path)
		return Body{ReadCloser: io.NopCloser(bytes.NewReader(body))}, err
	}
}

// Loopback reaches a port of this machine, which may speak HTTPS or HTTP.
func (c *Client) Loopback(port int, token string) Get {
	var plain atomic.Bool
	return func(ctx context.Context, path, accept string) (Body, error) {
		address := fmt.Sprintf("://127.0.0.1:%d%s", port, path)
		if !plain.Load() {
			body, err := Open(ctx, c.loopback, "https"+address, token, accept)
			if _, notTLS := errs.As[tls.RecordHeaderError](err); !notTLS && !errors.Is(err, http.ErrSchemeMismatch) {
				return body, err
			}
			plain.Store(true)
		}
		return Open(ctx, c.loopback, "http"+address, token, accept)
	}
}

// Node reaches a kubelet through the API server.
func (c *Client) Node(name string) Get { return c.proxied(name, "nodes/"+url.PathEscape(name)) }

// Pod reaches a pod's port through the API server.
func (c *Client) Pod(pod *corev1.Pod, https bool, port int) Get {
	target := fmt.Sprintf("%s:%d", pod.Name, port)
	if https {
		target = "https:" + target
	}
	return c.proxied(pod.Spec.NodeName, "namespaces/"+pod.Namespace+"/pods/"+target)
}

func (c *Client) proxied(node, object string) Get {
	return func(ctx context.Context, path, accept string) (Body, error) {
		if err := Reachable(ctx, c.Core, node); err != nil {
			return Body{}, fmt.Errorf("node %s: %w", node, err)
		}
		return Open(ctx, c.api, c.server+"/api/v1/"+object+"/proxy"+path, "", accept)
	}
}

// Open sends a GET, and follows no redirect. Any answer but 200 is an error. No error has the address, which may hold credentials.
func Open(ctx context.Context, client *http.Client, address, token, accept string) (Body, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return Body{}, errors.New("the address is no URL")
	}
	request.Header.Set("Accept", cmp.Or(accept, "*/*"))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	direct := *client
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := direct.Do(request)
	if failure, ok := errs.As[*url.Error](err); ok {
		return Body{}, failure.Err
	} else if err != nil {
		return Body{}, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return Body{}, fmt.Errorf("%s gave %s: %q", request.URL.Path, response.Status, firstWords(response.Body))
	}
	return Body{response.Body, response.Header.Get("Content-Type")}, nil
}

// firstWords returns the start of a reply. It leaves no half word, as the redactor would not know half a secret.
func firstWords(body io.Reader) []byte {
	const limit = 300
	text, _ := io.ReadAll(io.LimitReader(body, limit)) // the status matters more than a broken body
	if len(text) == limit {
		text = text[:bytes.LastIndexAny(text, " \t\n")+1]
	}
	return bytes.TrimSpace(text)
}

// PortOf returns the number of a pod's port, which is given by number or by name. It is 0 if there is none.
func PortOf(pod *corev1.Pod, port string) int {
	if number, err := strconv.ParseUint(port, 10, 16); err == nil {
		return int(number)
	}
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, p := range container.Ports {
			if p.Name == port {
				return int(p.ContainerPort)
			}
		}
	}
	return 0
}
