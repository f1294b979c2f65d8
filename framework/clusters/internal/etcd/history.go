package etcd

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/plimsoll/plimsoll/internal/protofield"
	"github.com/plimsoll/plimsoll/internal/times"
)

// Field numbers of the messages of etcd's Watch call.
const (
	watchCreate         = 1
	watchProgress       = 3
	createStartRevision = 3
	createWithPrevious  = 6
	responseCreated     = 3
	responseCanceled    = 4
	responseEvents      = 11
	eventType           = 1 // left out for a put
	eventCurrent        = 2
	eventPrevious       = 3
)

// progressPeriod is how often etcd is asked for its progress. It ignores the question until a watch has caught up.
const progressPeriod = 10 * time.Millisecond

var (
	errHistoryGone    = errors.New("etcd no longer has that part of its history")
	errTooManyChanges = errors.New("etcd has too many changes to read")
)

// Event is one change of a key.
type Event struct {
	Key              string
	Revision         int64
	Created, Deleted bool
	// Before and After are the key's values. Before is empty if etcd has compacted it.
	Before, After []byte
}

// History returns the events under some prefixes from after one revision, at least up to another. Those of one prefix are in order.
// It takes up to 100 ms, which is how often etcd serves the watches that are behind. It reads no more than maxBytes.
func (c *Client) History(ctx context.Context, prefixes []string, after, upTo, maxBytes int64) ([]Event, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	created := make(chan struct{})
	body, requests := io.Pipe()
	defer body.Close()
	go func() { requests.CloseWithError(sendWatchRequests(ctx, requests, prefixes, after+1, created)) }()
	// A stream of requests cannot be sent again, so it must not meet a connection that another call has used up.
	transport := c.calls.Clone()
	transport.DisableKeepAlives = true
	stream, err := c.open(ctx, transport, "Watch/Watch", body)
	if err != nil {
		return nil, err
	}
	defer stream.Body.Close()

	responses := &io.LimitedReader{R: stream.Body, N: maxBytes}
	var events []Event
	for watches := 0; ; {
		response, err := readMessage(responses)
		switch {
		case err != nil:
			return nil, err
		case protofield.Int(response, responseCanceled) != 0:
			return nil, errHistoryGone
		case protofield.Int(response, responseCreated) != 0:
			watches++
			if watches == len(prefixes) {
				close(created)
			}
		case protofield.Bytes(response, responseEvents) != nil:
			events = appendEvents(events, response)
		case revisionOf(response) >= upTo: // a response with no events says that all up to its revision have been sent
			return events, nil
		}
	}
}

// sendWatchRequests watches each prefix from a revision, and then keeps asking for progress until ctx ends.
// It asks only once the watches are created, since the answer could otherwise overtake their events.
func sendWatchRequests(ctx context.Context, to io.Writer, prefixes []string, from int64, created <-chan struct{}) error {
	for _, prefix := range prefixes {
		create := protofield.AppendInt(prefixRequest(prefix), createStartRevision, from)
		create = protofield.AppendInt(create, createWithPrevious, 1)
		if _, err := to.Write(framed(protofield.AppendBytes(nil, watchCreate, create))); err != nil {
			return err
		}
	}
	select {
	case <-created:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		if _, err := to.Write(framed(protofield.AppendBytes(nil, watchProgress, nil))); err != nil {
			return err
		}
		times.Sleep(ctx, progressPeriod)
	}
	return ctx.Err()
}

func readMessage(from *io.LimitedReader) ([]byte, error) {
	var header [frameHeaderSize]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return nil, fmt.Errorf("etcd: %w", err)
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	if size+frameHeaderSize > from.N {
		return nil, errTooManyChanges
	}
	message := make([]byte, size)
	if _, err := io.ReadFull(from, message); err != nil {
		return nil, fmt.Errorf("etcd: %w", err)
	}
	return message, nil
}

func appendEvents(events []Event, response []byte) []Event {
	for number, field := range protofield.All(response) {
		if number != responseEvents {
			continue
		}
		event := field.Bytes()
		current := protofield.Bytes(event, eventCurrent)
		revision := protofield.Int(current, entryModified)
		events = append(events, Event{
			Key:      string(protofield.Bytes(current, entryKey)),
			Revision: revision,
			Created:  protofield.Int(current, entryCreated) == revision,
			Deleted:  protofield.Int(event, eventType) != 0,
			Before:   protofield.Bytes(event, eventPrevious, entryValue),
			After:    protofield.Bytes(current, entryValue),
		})
	}
	return events
}
