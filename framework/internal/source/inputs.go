package source

import (
	"context"
	"encoding/json"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/entry"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// Inputs answers a fold's requests, and passes on the run's own acts. A run uses [Live], and a replay its recording.
type Inputs interface {
	// Ask has request.Handle called on the set's loop, unless cancel is called first.
	Ask(set *Set, request Request) (cancel func())
	// Listen has listener.Handle called on the set's loop for each later act.
	Listen(set *Set, listener Listener)
}

// Request is one read that a fold asks for.
type Request struct {
	Number int
	Read   func(context.Context) (any, error)
	// Decode turns the recorded form of a value back into what Read returned.
	Decode func(json.RawMessage) (any, error)
	Handle func(value any, err error)
}

// Listener follows one topic of the run's own acts on a cluster.
type Listener struct {
	Cluster *hub.Hub
	Topic   string
	// Decode turns the recorded form of an act back into what was announced.
	Decode func(json.RawMessage) (any, error)
	Handle func(act any)
}

// Live is the inputs of a run.
type Live struct{}

// Ask reads in the background, and enters the reply into the journal.
func (Live) Ask(set *Set, request Request) (cancel func()) {
	readCtx, abort := context.WithCancel(context.Background())
	arrived := set.Journal().Expect()
	cancelled := false
	set.env.Go(func(ctx context.Context) {
		defer arrived()
		defer abort()
		defer context.AfterFunc(ctx, abort)()
		value, err := request.Read(readCtx)
		if ctx.Err() != nil {
			return
		}
		describe := func() entry.Entry {
			return entry.Entry{Kind: entry.Reply, Number: request.Number, Value: value, Failure: set.Failure(err)}
		}
		set.Enter(describe, func() {
			if !cancelled && set.loop.Err() == nil {
				request.Handle(value, err)
			}
		})
	})
	return func() {
		cancelled = true
		abort()
	}
}

// Listen passes on each act as it was announced.
func (Live) Listen(set *Set, listener Listener) {
	listener.Cluster.Listen(set.loop, listener.Topic, listener.Handle)
}

// Reading is the result of one request.
type Reading[T any] struct {
	Value     T
	Err       error
	Began, At time.Time
}

// Ask has read run once, and handle called with the result unless cancel is called first.
func Ask[T any](s *Set, read func(context.Context) (T, error), handle func(Reading[T])) (cancel func()) {
	if s.loop.Err() != nil {
		return func() {}
	}
	s.lastRequest++
	began := s.Now()
	return s.inputs.Ask(s, Request{
		Number: s.lastRequest,
		Read:   func(ctx context.Context) (any, error) { return read(ctx) },
		Decode: decode[T],
		Handle: func(reply any, err error) {
			value, _ := reply.(T) // fails only for a nil interface, which is the zero T
			handle(Reading[T]{Value: value, Err: err, Began: began, At: s.Now()})
			s.handled(s.Now(), 0)
		},
	})
}

// Listen has handle called for each later act that is announced under a topic.
func Listen[T any](s *Set, cluster *hub.Hub, topic string, handle func(T)) {
	s.inputs.Listen(s, Listener{
		Cluster: cluster,
		Topic:   topic,
		Decode:  decode[T],
		Handle: func(act any) {
			handle(act.(T))
			s.handled(s.Now(), 0)
		},
	})
}

func decode[T any](data json.RawMessage) (any, error) {
	var value T
	if len(data) == 0 {
		return value, nil
	}
	err := json.Unmarshal(data, &value)
	return value, err
}
