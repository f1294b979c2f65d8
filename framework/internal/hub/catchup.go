package hub

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll/plimsoll/internal/kube"
)

// behindSilenceLimit is how long a stream that is known to be behind may be silent before its watch is replaced.
const behindSilenceLimit = 500 * time.Millisecond

// snapshot sums up a consistent list.
type snapshot struct {
	served          bool
	resourceVersion string
	digest          digest
}

// CatchUp lists the metadata of the selection, and waits until the stream has passed through that state.
// A stream has done so if it has passed the list's version, or if it holds the same versions of the same objects
// and has shown the run's own writes.
func (r *reflector) CatchUp(ctx context.Context) (Mark, error) {
	s := r.stream
	versionBefore, began := s.currentVersion(), r.now()
	want, err := r.takeSnapshot(ctx)
	if err != nil {
		return Mark{}, err
	}
	mark := Mark{Version: parseVersion(want.resourceVersion), began: began, served: want.served, listVersion: want.resourceVersion}
	if mark.Version < versionBefore {
		mark.Version = 0 // the server went back, as after a restore, so to be ahead of it proves nothing
	}

	var passedThrough bool
	var ownWrite uint64
	caughtUp := func() bool {
		if ownWrite == 0 {
			ownWrite = min(s.lastOwnWrite, mark.Version)
		}
		sameState := s.digest == want.digest && s.version >= ownWrite
		passedThrough = passedThrough || s.passed(mark.Version) || sameState
		return passedThrough && s.state.served == want.served && s.state.spell == nil
	}
	replaceIfSilent := func() {
		if r.since(r.lastCurrent()) >= behindSilenceLimit && len(s.openSpell()) == 0 {
			r.requestReplacement(mark.reading())
		}
	}
	return mark, r.await(ctx, caughtUp, behindSilenceLimit, replaceIfSilent)
}

// Prove waits for an event or a bookmark at or past the mark. It asks for a short watch, which gets that bookmark,
// unless the cluster's change log shows that there is no event left to wait for.
func (r *reflector) Prove(ctx context.Context, mark Mark) error {
	s, began := r.stream, r.now()
	proved := func() bool {
		if !mark.served {
			return true
		}
		hasEveryEvent := s.passed(mark.Version) || s.completeAsOf.After(began)
		return hasEveryEvent && s.state.spell == nil
	}
	return r.await(ctx, proved, 0, func() {
		if r.unchangedUpTo(ctx, mark.Version) {
			r.missedNothing(mark.reading())
		} else {
			r.requestReplacement(mark.reading())
		}
	})
}

func (m Mark) reading() versionReading { return versionReading{version: m.listVersion, at: m.began} }

// await is [Stream.await], with the stream's name in the error of a wait that was cut short.
func (r *reflector) await(ctx context.Context, holds func() bool, firstDelay time.Duration, stillWaiting func()) error {
	err := r.stream.await(ctx, holds, firstDelay, stillWaiting)
	if err != nil && ctx.Err() != nil {
		return r.stream.explain("catching up with", err)
	}
	return err
}

func (r *reflector) takeSnapshot(ctx context.Context) (snapshot, error) {
	var retry streamRetry
	for {
		var sum digest
		resourceVersion, err := r.readList(ctx, r.selectors(), kube.AcceptMetadataList, func(p payload) error {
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
		}
		if retry.permanent(err, r.client.serverRestarting()) {
			return snapshot{}, fmt.Errorf("catching up with %s: %w", r.stream.key, err)
		}
		r.stream.setLastError(err)
		retry.pause(ctx, err, kube.LongestPause, nil)
	}
}
