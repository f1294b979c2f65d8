package steps

import (
	"context"
	"net/url"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/scenarios/internal/load"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

// readShare is a [Requests] step whose kinds and names have been looked up. Every worker gets all of it, and takes its shard's turns.
type readShare struct {
	PerSecond float64
	Duration  time.Duration
	Mix       []resolvedRead
	Watches   []resolvedWatch
}

// collection is the objects that a read or a watch asks for.
type collection struct {
	At Position
	// ObjectRef has no Name.
	ObjectRef
	Query url.Values
}

func (c *collection) reader(client *objects.ReadClient) (*objects.Reader, error) {
	return client.Reader(c.Kind, c.Namespace, c.Query)
}

// resolvedRead is a get of any one of the Names. With no Names, it is a list.
type resolvedRead struct {
	From   collection
	Names  []string
	Weight float64
	// startedEmpty marks a list that selected nothing when the step began.
	startedEmpty bool
}

// resolvedWatch is Count watches.
type resolvedWatch struct {
	From  collection
	Count int
}

// start opens the watches, here or on the workers. A step that has only watches gives no result.
func (s *readShare) start(ctx context.Context, r *Run) (AwaitLoad, error) {
	shares := r.newShares()
	if shares == nil {
		send, err := s.prepare(ctx, r, pacing.Shard{})
		return send.inProcess, err
	}
	for _, share := range shares {
		share.Reads = s
		for _, read := range s.Mix {
			if read.Names == nil {
				share.allow(read.From.ObjectRef, "list")
			} else {
				share.allow(read.From.ObjectRef, "get")
			}
		}
		for _, watch := range s.Watches {
			share.allow(watch.From.ObjectRef, "list", "watch")
		}
	}
	return r.Workers.Assign(ctx, r, shares)
}

func (s *readShare) prepare(ctx context.Context, r *Run, shard pacing.Shard) (PreparedLoad, error) {
	client, err := r.Client.NewReadClient()
	if err != nil {
		return nil, err
	}
	mix, err := s.newMix(ctx, client, r.Seed)
	if err != nil {
		client.Close()
		return nil, err
	}
	watches, err := s.openWatches(ctx, r, shard)
	if err != nil {
		client.Close()
		return nil, err
	}
	return func(ctx context.Context) []LoadResult {
		defer client.Close()
		defer watches.close()
		return s.send(ctx, r, shard, mix)
	}, nil
}

func (s *readShare) newMix(ctx context.Context, client *objects.ReadClient, seed int64) (*load.Mix, error) {
	mix := &load.Mix{Seed: uint64(seed)}
	for _, read := range s.Mix {
		from := read.From
		reader, err := from.reader(client)
		if err != nil {
			return nil, from.At.Wrap(err)
		}
		// This opens the connection, so that no read is timed with the handshake.
		if _, err := client.Kinds().Find(ctx, from.Kind.APIVersion, from.Kind.Kind); err != nil {
			return nil, from.At.Wrap(err)
		}
		mix.Add(reader, read.Names, read.Weight)
	}
	return mix, nil
}

// send sends the reads, and then waits for the rest of the step's duration if there are watches to hold open.
func (s *readShare) send(ctx context.Context, r *Run, shard pacing.Shard, mix *load.Mix) (results []LoadResult) {
	began := time.Now()
	if s.Mix != nil {
		graceful, release := WithGrace(ctx, inFlightGrace)
		defer release()
		result := r.Meter.Stream(r.Step).ForShard(shard).Steady(ctx, s.PerSecond, s.Duration, load.MaxReads, mix.Action(graceful))
		results = []LoadResult{{Result: result}}
	}
	if s.Duration == 0 {
		<-ctx.Done()
	} else if s.Watches != nil {
		times.Sleep(ctx, s.Duration-time.Since(began))
	}
	return results
}

// openWatches returns once every watch of the shard is open.
func (s *readShare) openWatches(ctx context.Context, r *Run, shard pacing.Shard) (*heldWatches, error) {
	client, err := r.Client.NewReadClient()
	if err != nil {
		return nil, err
	}
	held := &heldWatches{client: client}
	held.lifetime, held.stop = context.WithCancel(context.WithoutCancel(ctx))
	for _, watch := range s.Watches {
		if err := held.open(ctx, watch.From, shard.Count(watch.Count)); err != nil {
			held.close()
			return nil, watch.From.At.Wrap(err)
		}
		shard = shard.After(watch.Count)
	}
	return held, nil
}

// heldWatches are watches that stay open until they are closed.
type heldWatches struct {
	client   *objects.ReadClient
	lifetime context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// open opens count watches that start from the present.
func (h *heldWatches) open(ctx context.Context, of collection, count int) error {
	reader, err := of.reader(h.client)
	if err != nil {
		return err
	}
	_, version, err := reader.Peek(ctx)
	if err != nil {
		return err
	}
	return forAll(ctx, make([]struct{}, count), func(ctx context.Context, _ struct{}) error {
		opened := make(chan error, 2) // room for the watch's opening and for its end
		onOpen := sync.OnceFunc(func() { opened <- nil })
		h.running.Go(func() { opened <- reader.Watch(h.lifetime, version, onOpen) })
		select {
		case err := <-opened:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
}

func (h *heldWatches) close() {
	h.stop()
	h.running.Wait()
	h.client.Close()
}
