package local

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"path"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/times"
)

const (
	// progressPeriod is how often etcd is asked for its progress. It ignores the question until a watch has caught up.
	progressPeriod = 10 * time.Millisecond
	// maxChangeBytes bounds the changes that are read. On a kind as busy as that, a bookmark is the cheaper proof.
	maxChangeBytes = 4 << 20
)

var _ hub.ChangeLog = (*cluster)(nil)

// Changed reads etcd's history. That takes up to 100 ms, where a bookmark takes two seconds.
// etcd holds every kind, since the API server cannot reach an aggregated server from here.
func (c *cluster) Changed(ctx context.Context, resource *kube.Resource, namespace string, after, upTo uint64) ([][]byte, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	prefixes := keyPrefixes(resource, namespace)
	created := make(chan struct{})
	body, requests := io.Pipe()
	defer body.Close()
	go func() { requests.CloseWithError(sendWatchRequests(ctx, requests, prefixes, after+1, created)) }()
	stream, err := c.openEtcdWatch(ctx, body)
	if err != nil {
		return nil, err
	}
	defer stream.Close()

	responses := io.LimitReader(stream, maxChangeBytes)
	var changed [][]byte
	for watches := 0; ; {
		response, err := readWatchResponse(responses)
		switch {
		case err != nil:
			return nil, err
		case response.created:
			watches++
			if watches == len(prefixes) {
				close(created)
			}
		case response.values != nil:
			changed = append(changed, response.values...)
		case response.revision >= upTo:
			return changed, nil
		}
	}
}

// keyPrefixes returns the places in etcd where the objects may be. Most built-in kinds are kept under their plural,
// and custom resources under their group.
func keyPrefixes(resource *kube.Resource, namespace string) []string {
	renamed := map[string]string{
		"nodes": "minions", "services": "services/specs", "endpoints": "services/endpoints",
		"replicationcontrollers": "controllers", "ingresses": "ingress",
	}
	folder := cmp.Or(renamed[resource.Plural], resource.Plural)
	if !resource.Namespaced {
		namespace = ""
	}
	return []string{
		path.Join("/registry", folder, namespace) + "/",
		path.Join("/registry", resource.Group(), resource.Plural, namespace) + "/",
	}
}

func (c *cluster) openEtcdWatch(ctx context.Context, requests io.Reader) (io.ReadCloser, error) {
	config, err := rest.TLSConfigFor(c.etcdCredentials())
	if err != nil {
		return nil, err
	}
	url := c.state.Addresses.url(programs.Etcd) + "/etcdserverpb.Watch/Watch"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, requests)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/grpc")
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("etcd answers a watch with %s", response.Status)
	}
	return response.Body, nil
}

// sendWatchRequests watches each prefix from a revision, and then keeps asking for progress until ctx ends.
// It asks only once the watches are created, since the answer could otherwise overtake their events.
func sendWatchRequests(ctx context.Context, to io.Writer, prefixes []string, from uint64, created <-chan struct{}) error {
	for _, prefix := range prefixes {
		if _, err := to.Write(createRequest(prefix, from)); err != nil {
			return err
		}
	}
	select {
	case <-created:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		if _, err := to.Write(progressRequest()); err != nil {
			return err
		}
		times.Sleep(ctx, progressPeriod)
	}
	return ctx.Err()
}
