package steps

import (
	"context"
	"net/url"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/scenarios/internal/load"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

// Reading is a [Requests] step whose kinds and names have been looked up.
type Reading struct {
	PerSecond    float64
	Duration     time.Duration
	Mix, Watches []Asking
}

// Asking is gets of any of the Names, or with none a list, or Count watches.
type Asking struct {
	At Position
	Place
	Query  url.Values
	Names  []string
	Weight float64
	Count  int
}

func (a *Asking) reader(client *objects.Client) (*objects.Reader, error) {
	return client.Reader(a.Kind, a.Namespace, a.Query)
}

// start opens the watches. A step that has only those gives no outcome.
func (g *Reading) start(ctx context.Context, r *Run) (wait func(context.Context) ([]Outcome, error), err error) {
	shares := r.shares()
	if shares == nil {
		work, err := g.prepare(ctx, r, pacing.Shard{})
		return work.here, err
	}
	for _, share := range shares {
		share.Reads = g
		for _, read := range g.Mix {
			if read.Names == nil {
				share.need(read.Place, "list")
			} else {
				share.need(read.Place, "get")
			}
		}
		for _, watch := range g.Watches {
			share.need(watch.Place, "list", "watch")
		}
	}
	return r.Dealer.Assign(ctx, r, shares)
}

func (g *Reading) prepare(ctx context.Context, r *Run, hand pacing.Shard) (_ Work, err error) {
	client, err := r.Client.Apart()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			client.Close()
		}
	}()
	mix := &load.Mix{Seed: uint64(r.Seed)}
	for _, read := range g.Mix {
		reader, err := read.reader(client)
		if err == nil {
			_, err = client.Find(ctx, read.Kind.APIVersion, read.Kind.Kind) // so that no read is timed with the handshake
		}
		if err != nil {
			return nil, read.At.Wrap(err)
		}
		mix.Add(reader, read.Names, read.Weight)
	}
	endWatches, err := g.watch(ctx, r, hand)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (outcomes []Outcome) {
		defer client.Close()
		defer endWatches()
		began := time.Now()
		if g.Mix != nil {
			graceful, release := WithGrace(ctx, inFlightGrace)
			defer release()
			outcomes = []Outcome{{Result: r.Meter.Stream(r.Step).ForShard(hand).Steady(ctx, g.PerSecond, g.Duration, load.MaxReads, mix.Action(graceful))}}
		}
		// The watches outlast the last read.
		if g.Duration == 0 {
			<-ctx.Done()
		} else if g.Watches != nil {
			_ = objects.Sleep(ctx, g.Duration-time.Since(began)) // the caller knows if ctx has ended
		}
		return outcomes
	}, nil
}

// watch returns once every watch of the hand is open.
func (g *Reading) watch(ctx context.Context, r *Run, hand pacing.Shard) (end func(), err error) {
	client, err := r.Client.Apart()
	if err != nil {
		return nil, err
	}
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	end = func() {
		stop()
		running.Wait()
		client.Close()
	}
	open := func(w Asking) error {
		reader, err := w.reader(client)
		if err != nil {
			return err
		}
		_, version, err := reader.Peek(ctx)
		if err != nil {
			return err
		}
		return forAll(ctx, make([]struct{}, hand.Count(w.Count)), func(ctx context.Context, _ struct{}) error {
			opened := make(chan error, 2)
			running.Go(func() { opened <- reader.Watch(watching, version, sync.OnceFunc(func() { opened <- nil })) })
			select {
			case err := <-opened:
				return err
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
	}
	for _, w := range g.Watches {
		if err := open(w); err != nil {
			end()
			return nil, w.At.Wrap(err)
		}
		hand = hand.After(w.Count)
	}
	return end, nil
}
