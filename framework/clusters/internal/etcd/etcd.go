// Package etcd reads and writes the store of a local cluster.
// Its four calls need too little of gRPC to be worth linking that library.
package etcd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/internal/protofield"
)

// Field numbers of etcd's messages.
const (
	requestKey      = 1
	requestRangeEnd = 2
	putValue        = 2
	rangeRevision   = 4
	rangeEntries    = 2
	responseHeader  = 1
	headerRevision  = 3
	entryKey        = 1
	entryCreated    = 2
	entryModified   = 3
	entryValue      = 5
)

// frameHeaderSize is that of what gRPC sends before a message: a byte that says "not compressed", and the length.
const frameHeaderSize = 5

// Client reaches one etcd. It is safe for concurrent use, and needs no closing.
type Client struct {
	url string
	// calls keeps its connection for a moment.
	calls *http.Transport
}

// New returns a client. It sends no request.
func New(url string, credentials *rest.Config) (*Client, error) {
	config, err := rest.TLSConfigFor(credentials)
	if err != nil {
		return nil, err
	}
	return &Client{url: url, calls: &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, IdleConnTimeout: time.Second / 2}}, nil
}

// Entry is a key with its value.
type Entry struct {
	Key   string
	Value []byte
	// Created and Modified are the revisions of the key's first and last write.
	Created, Modified int64
}

// Revision returns the number of the latest change.
func (c *Client) Revision(ctx context.Context) (int64, error) {
	response, err := c.call(ctx, "Range", keyRequest("no key"))
	return revisionOf(response), err
}

// Get returns the value that a key had at a revision, or nil.
func (c *Client) Get(ctx context.Context, key string, revision int64) ([]byte, error) {
	response, err := c.call(ctx, "Range", protofield.AppendInt(keyRequest(key), rangeRevision, revision))
	return protofield.Bytes(response, rangeEntries, entryValue), err
}

// List returns the entries under a prefix, which ends with a slash, and the revision at which they were read.
func (c *Client) List(ctx context.Context, prefix string) (entries []Entry, revision int64, err error) {
	response, err := c.call(ctx, "Range", prefixRequest(prefix))
	for number, field := range protofield.All(response) {
		if number == rangeEntries {
			entry := field.Bytes()
			entries = append(entries, Entry{
				Key:      string(protofield.Bytes(entry, entryKey)),
				Value:    protofield.Bytes(entry, entryValue),
				Created:  protofield.Int(entry, entryCreated),
				Modified: protofield.Int(entry, entryModified),
			})
		}
	}
	return entries, revisionOf(response), err
}

// Put sets the value of a key.
func (c *Client) Put(ctx context.Context, key string, value []byte) error {
	_, err := c.call(ctx, "Put", protofield.AppendBytes(keyRequest(key), putValue, value))
	return err
}

// Delete removes a key, if it is there.
func (c *Client) Delete(ctx context.Context, key string) error {
	_, err := c.call(ctx, "DeleteRange", keyRequest(key))
	return err
}

func keyRequest(key string) []byte { return protofield.AppendBytes(nil, requestKey, []byte(key)) }

func prefixRequest(prefix string) []byte {
	end := prefix[:len(prefix)-1] + "0" // the character after the slash
	return protofield.AppendBytes(keyRequest(prefix), requestRangeEnd, []byte(end))
}

func revisionOf(response []byte) int64 {
	return protofield.Int(protofield.Bytes(response, responseHeader), headerRevision)
}

// call makes one call of etcd's KV service, and returns the message of the response.
func (c *Client) call(ctx context.Context, method string, request []byte) ([]byte, error) {
	response, err := c.open(ctx, c.calls, "KV/"+method, bytes.NewReader(framed(request)))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, fmt.Errorf("etcd: %w", err)
	}
	if len(body) < frameHeaderSize {
		return nil, errors.New(cmp.Or(response.Trailer.Get("Grpc-Message"), response.Header.Get("Grpc-Message"), "etcd gave no answer"))
	}
	return body[frameHeaderSize:], nil
}

func (c *Client) open(ctx context.Context, transport *http.Transport, method string, requests io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+"/etcdserverpb."+method, requests)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/grpc")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("etcd: %w", err)
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("etcd answers %s with %s", method, response.Status)
	}
	return response, nil
}

func framed(message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}
