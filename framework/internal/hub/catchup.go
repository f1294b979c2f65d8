package hub

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// stallPatience is how long a stream that is known to be behind may be silent before its watch is replaced.
const stallPatience = 500 * time.Millisecond

// snapshot sums up a consistent list.
type snapshot struct {
	served          bool
	resourceVersion string
	digest          digest
}

// CatchUp reads the selection's metadata consistently, and waits until the stream has passed through that state.
func (r *reflector) CatchUp(ctx context.Context) (Mark, error) {
	s := r.stream
	before, readAt := s.position(), r.now()
	want, err := r.snapshot(ctx)
	if err != nil {
		return Mark{}, err
	}
	mark := Mark{Version: parseVersion(want.resourceVersion), served: want.served, server: serverMark{want.resourceVersion, readAt}}
	if mark.Version < before {
		mark.Version = 0 // the server went back, as after a restore, so to be ahead of it proves nothing
	}
	var matched bool
	var owed uint64
	return mark, r.await(ctx, func() bool {
		if owed == 0 {
			owed = min(s.owed, mark.Version)
		}
		matched = matched || s.passed(mark.Version) || s.digest == want.digest && s.version >= owed
		return matched && s.state.served == want.served && s.state.spell == nil
	}, stallPatience, func() {
		if r.since(r.heard()) >= stallPatience && len(s.openSpell()) == 0 {
			r.nudge(mark.server)
		}
	})
}

// Prove waits for an event or a bookmark at or past the mark. A short watch earns the bookmark.
func (r *reflector) Prove(ctx context.Context, mark Mark) error {
	s, asked := r.stream, r.now()
	return r.await(ctx, func() bool {
		return !mark.served || (s.passed(mark.Version) || s.vouchedFor.After(asked)) && s.state.spell == nil
	}, 0, func() { r.nudge(mark.server) })
}

func (r *reflector) nudge(mark serverMark) {
	select {
	case r.nudges <- mark:
	default:
	}
}

func (r *reflector) await(ctx context.Context, holds func() bool, patience time.Duration, nudge func()) error {
	err := r.stream.await(ctx, holds, patience, nudge)
	if err != nil && ctx.Err() != nil {
		return r.stream.explain("catching up with", err)
	}
	return err
}

func (r *reflector) snapshot(ctx context.Context) (snapshot, error) {
	for retry := (backoff{}); ; {
		var sum digest
		resourceVersion, err := r.readList(ctx, r.selectors(), acceptMetadata, func(p payload) error {
			record, err := p.header()
			sum.add(fingerprint(record.ResourceVersion))
			return err
		})
		switch {
		case err == nil:
			return snapshot{served: true, resourceVersion: resourceVersion, digest: sum}, nil
		case apierrors.IsNotFound(err):
			return snapshot{}, nil
		case ctx.Err() != nil:
			return snapshot{}, r.stream.explain("catching up with", context.Cause(ctx))
		case retry.hopeless(err, r.client.restarting()):
			return snapshot{}, fmt.Errorf("catching up with %s: %w", r.stream.key, err)
		}
		r.stream.failed(err)
		retry.wait(ctx, err, retryLimit, nil)
	}
}
