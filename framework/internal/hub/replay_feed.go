package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/internal/redact"
)

var errUnproved = errors.New("the recording does not show that it missed nothing")

// replayFeed fills the stream of one subscription from a recorded stream. Its methods never wait:
// they answer from the entries that have been played so far.
type replayFeed struct {
	sub     *Subscription
	decoder *Decoder
	// recorded is nil until the feed is attached.
	recorded *recordedStream
	// filters is set if the recorded stream holds more objects than the subscription selects.
	filters bool
}

// CatchUp gives the mark of the recording's checkpoint.
func (f *replayFeed) CatchUp(context.Context) (Mark, error) {
	if f.recorded == nil || f.recorded.checkpoint == nil {
		return Mark{}, fmt.Errorf("%s: %w", f.sub.stream.key, errUnproved)
	}
	return Mark{Version: f.recorded.checkpoint.Version, began: f.recorded.checkpoint.Began}, nil
}

func (f *replayFeed) Prove(_ context.Context, mark Mark) error {
	if f.recorded == nil || !f.recorded.proves(mark) {
		return fmt.Errorf("%s: %w", f.sub.stream.key, errUnproved)
	}
	return nil
}

func (f *replayFeed) Stop() {
	if f.recorded == nil {
		return
	}
	// The recorded stream may be in the middle of a loop over its feeds, so it gets a new slice.
	f.recorded.feeds = slices.DeleteFunc(slices.Clone(f.recorded.feeds), func(other *replayFeed) bool { return other == f })
}

// Replayed asks the feed alone for its mark, which in a replay never waits. began is when the run's own catch-up began.
func (s *Subscription) Replayed() (mark Mark, began time.Time, err error) {
	if s.stream.feed == nil { // the key was refused
		return Mark{}, s.loop.now, s.state.refusal
	}
	mark, err = s.stream.feed.CatchUp(context.Background())
	return mark, mark.began, err
}

// ProvedInReplay asks the feed alone for a proof, which in a replay never waits.
func (s *Subscription) ProvedInReplay(mark Mark) error {
	return s.stream.feed.Prove(context.Background(), mark)
}

// apply passes an object on to the stream. A payload with no data is a deletion.
func (f *replayFeed) apply(name objectName, object payload, event Event) {
	s := f.sub.stream
	record, selected, err := f.decode(object)
	if err != nil {
		f.sub.loop.Lose(fmt.Errorf("a recorded %s cannot be read: %w", s.key.Kind, err))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if selected && err == nil {
		s.put(record, event)
	} else {
		s.delete(name, event)
	}
}

func (f *replayFeed) decode(object payload) (record Record, selected bool, err error) {
	s := f.sub.stream
	if object.data == nil {
		return Record{}, false, nil
	}
	if err := f.decoder.checkWithheld(object, f.filters); err != nil {
		return Record{}, false, err
	}
	if err := f.followSchema(); err != nil {
		return Record{}, false, err
	}
	if f.filters {
		meta, err := object.metadata()
		if err != nil || !s.Selects(s.kind, meta.Namespace, meta.Name, meta.Labels) {
			return Record{}, false, err
		}
	}
	viewNeedsJSON := f.decoder.mask == nil
	if object.protobuf && viewNeedsJSON {
		object, err = protobufToJSON(s.key, object)
		if err != nil {
			return Record{}, false, err
		}
	}
	record, err = f.decoder.record(object)
	return record, true, err
}

// followSchema gives the decoder the schema that the run had at this point.
func (f *replayFeed) followSchema() error {
	schema := f.recorded.schema
	if !f.decoder.key.View.needsSchema() || schema == f.decoder.schema {
		return nil
	}
	if strings.Contains(schema, redact.Mark) {
		return errors.New("its schema held a secret, which was not recorded")
	}
	f.decoder.setSchema(schema)
	return nil
}

// protobufToJSON converts an object by way of its Go type, which drops any field that is newer than this build.
func protobufToJSON(key Key, object payload) (payload, error) {
	if len(key.View.Fields) > 0 {
		return payload{}, fmt.Errorf("%s was recorded as protobuf, in which this build cannot read the newest fields: "+
			"put the measurement in the scenario", key)
	}
	fields, err := key.Unstructured(object.data, true)
	if err != nil {
		return payload{}, err
	}
	data, err := json.Marshal(fields)
	return payload{data: data}, err
}
