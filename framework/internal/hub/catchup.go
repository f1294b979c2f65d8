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
func (r *reflector) CatchUp(ctx context.Context, history bool) error {
	s := r.stream
	before, readAt := s.position(), time.Now()
	want, err := r.snapshot(ctx)
	if err != nil {
		return err
	}
	version := parseVersion(want.resourceVersion)
	if version < before {
		version = 0 // the server went back, as after a restore, so to be ahead of it proves nothing
	}
	nudge := func() {
		select {
		case r.nudges <- serverMark{want.resourceVersion, readAt}:
		default:
		}
	}
	asked := time.Now()
	var matched bool
	var owed uint64
	err = s.await(ctx, func() bool {
		if owed == 0 {
			owed = min(s.owed, version)
		}
		matched = matched || s.passed(version) || s.digest == want.digest && s.version >= owed
		return matched && s.state.served == want.served && s.state.spell == nil
	}, stallPatience, func() {
		if time.Since(r.heard()) >= stallPatience && len(s.openSpell()) == 0 {
			nudge()
		}
	})
	if err == nil && history && want.served {
		err = s.await(ctx, func() bool {
			return (s.passed(version) || s.vouchedFor.After(asked)) && s.state.spell == nil
		}, 0, nudge)
	}
	if err != nil && ctx.Err() != nil {
		return s.explain("catching up with", err)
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
		case retry.hopeless(err):
			return snapshot{}, fmt.Errorf("catching up with %s: %w", r.stream.key, err)
		}
		r.stream.failed(err)
		retry.wait(ctx, err, retryLimit, nil)
	}
}
