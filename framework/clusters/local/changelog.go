package local

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"path"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/times"
)

// Field numbers of the messages of etcd's Watch call. One call needs too little of gRPC to be worth linking its library.
const (
	requestCreate       = 1
	requestProgress     = 3
	createKey           = 1
	createRangeEnd      = 2
	createStartRevision = 3
	responseHeader      = 1
	responseCreated     = 3
	responseCanceled    = 4
	responseEvents      = 11
	headerRevision      = 3
)

const (
	// progressPeriod is how often etcd is asked for its progress. It ignores the question until a watch has caught up.
	progressPeriod = 10 * time.Millisecond
	// longestNotice is more than any response of etcd needs that has no events.
	longestNotice = 1024
)

var _ hub.ChangeLog = (*cluster)(nil)

// Unchanged reports whether etcd shows that no object of a resource has changed after one resource version,
// and up to another. An empty namespace means all. It takes up to 100 ms, where a bookmark takes two seconds.
//
// etcd holds every kind, since the API server cannot reach an aggregated server from here.
func (c *cluster) Unchanged(ctx context.Context, resource *kube.Resource, namespace string, after, upTo uint64) (bool, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	prefixes := keyPrefixes(resource, namespace)
	created := make(chan struct{})
	body, requests := io.Pipe()
	defer body.Close()
	go func() { requests.CloseWithError(sendWatchRequests(ctx, requests, prefixes, after+1, created)) }()
	responses, err := c.openEtcdWatch(ctx, body)
	if err != nil {
		return false, err
	}
	defer responses.Close()

	for watches := 0; ; {
		response, err := readWatchResponse(responses)
		switch {
		case err != nil || response.hasEvents || response.canceled:
			return false, err
		case response.created:
			watches++
			if watches == len(prefixes) {
				close(created)
			}
		case response.revision >= upTo:
			return true, nil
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
		rangeEnd := prefix[:len(prefix)-1] + "0" // the character after the slash
		create := appendField(nil, createKey, []byte(prefix))
		create = appendField(create, createRangeEnd, []byte(rangeEnd))
		create = protowire.AppendVarint(protowire.AppendTag(create, createStartRevision, protowire.VarintType), from)
		if err := writeMessage(to, appendField(nil, requestCreate, create)); err != nil {
			return err
		}
	}
	select {
	case <-created:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		if err := writeMessage(to, appendField(nil, requestProgress, nil)); err != nil {
			return err
		}
		times.Sleep(ctx, progressPeriod)
	}
	return ctx.Err()
}

func appendField(message []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
}

// writeMessage frames a message for gRPC: a byte that says "not compressed", the length, and the message.
func writeMessage(to io.Writer, message []byte) error {
	frame := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))
	_, err := to.Write(append(frame, message...))
	return err
}

// watchResponse is a progress notice if none of its flags is set. Every change up to its revision has then been sent.
type watchResponse struct {
	created, canceled, hasEvents bool
	revision                     uint64
}

func readWatchResponse(from io.Reader) (watchResponse, error) {
	var frameHeader [5]byte
	if _, err := io.ReadFull(from, frameHeader[:]); err != nil {
		return watchResponse{}, err
	}
	size := binary.BigEndian.Uint32(frameHeader[1:])
	if size > longestNotice {
		return watchResponse{hasEvents: true}, nil
	}
	message := make([]byte, size)
	if _, err := io.ReadFull(from, message); err != nil {
		return watchResponse{}, err
	}
	header, _ := protowire.ConsumeBytes(fieldValue(message, responseHeader))
	revision, _ := protowire.ConsumeVarint(fieldValue(header, headerRevision))
	return watchResponse{
		created:   fieldValue(message, responseCreated) != nil,
		canceled:  fieldValue(message, responseCanceled) != nil,
		hasEvents: fieldValue(message, responseEvents) != nil,
		revision:  revision,
	}, nil
}

// fieldValue returns the encoded value of a field, or nil if the message lacks it. A flag that is false is left out.
func fieldValue(message []byte, wanted protowire.Number) []byte {
	for {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if number == wanted {
			return message[protowire.SizeTag(number):size]
		}
		message = message[size:]
	}
}
