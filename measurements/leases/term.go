package leases

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/plimsoll/plimsoll/framework"
)

// instant is wall-clock time in microseconds, a lease's own resolution. Unlike
// nanoseconds, it holds every timestamp that the API accepts.
type instant int64

const second instant = 1e6

func instantOf(t time.Time) instant { return instant(t.UnixMicro()) }
func (i instant) time() time.Time   { return time.UnixMicro(int64(i)) }
func (i instant) seconds() float64  { return float64(i) / float64(second) }

// term is what a lease says of its holder and its time. Every field of a lease is optional.
type term struct {
	holder            string
	renewed, duration instant
	stamped, timed    bool // whether renewed and duration were given
}

var termView = framework.NewView(termOf, "spec.holderIdentity", "spec.leaseDurationSeconds", "spec.acquireTime", "spec.renewTime")

func termOf(lease *coordinationv1.Lease) term {
	var t term
	spec := &lease.Spec
	if spec.HolderIdentity != nil {
		t.holder = *spec.HolderIdentity
	}
	if spec.LeaseDurationSeconds != nil {
		t.duration, t.timed = instant(*spec.LeaseDurationSeconds)*second, true
	}
	switch {
	case !spec.RenewTime.IsZero():
		t.renewed, t.stamped = instantOf(spec.RenewTime.Time), true
	case !spec.AcquireTime.IsZero():
		t.renewed, t.stamped = instantOf(spec.AcquireTime.Time), true
	}
	return t
}

// expiry is the first instant at which the term has run out. It needs stamped and timed.
func (t term) expiry() instant { return t.renewed + t.duration }

// malformed reports whether the lease claims a holder or a renewal, yet has no expiry.
func (t term) malformed() bool {
	return t.stamped && !t.timed || t.holder != "" && !t.stamped
}
