package expect

import (
	"errors"
	"fmt"
	"math"

	"github.com/onsi/gomega/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/leases"
	"github.com/plimsoll/plimsoll/reports"
)

// Leases is the subject of [HaveValidLeases] and [HaveLeaderChanges].
type Leases struct {
	name  string
	named bool
	live  *lazy
	// changesBefore is the count of holder changes when the subject was made, unless that could not be read.
	changesBefore int
	beforeErr     error
}

// String names the Leases.
func (l *Leases) String() string { return l.name }

// GomegaString keeps Gomega from printing the subject's fields.
func (l *Leases) GomegaString() string { return l.name }

func (l *Leases) cluster() *Cluster { return l.live.cluster }

// Lease names one Lease, such as a leader's. Leader changes count from this call.
func (k *Cluster) Lease(namespace, name string) *Leases {
	return k.leases(leases.Config{Namespace: namespace, Name: name})
}

// Leases selects Leases by label. An empty namespace or selector means all.
func (k *Cluster) Leases(namespace, labelSelector string) *Leases {
	return k.leases(leases.Config{Namespace: namespace, LabelSelector: labelSelector})
}

func (k *Cluster) leases(c leases.Config) *Leases {
	l := &Leases{name: describe("Lease", c.Namespace, c.Name, c.LabelSelector), named: c.Name != ""}
	l.live = k.lazy(l.name, func() framework.Measurement { return leases.New(c) })
	var counts leases.Counts
	counts, _, l.beforeErr = l.read(true)
	l.changesBefore = counts.HolderChanges
	return l
}

// read returns the current counts. With confirm, it first catches up with the cluster, and returns a result too.
func (l *Leases) read(confirm bool) (counts leases.Counts, result reports.Result, err error) {
	counter, err := running[*leases.Counter](l.live)
	if err != nil {
		return counts, result, err
	}
	if confirm {
		result, err = counter.Gather(l.live.cluster.ctx)
		if err != nil {
			return counts, result, err
		}
		if valid, ok := result.Metric("valid"); !ok || valid.Range != nil {
			return counts, result, errors.New(result.Reason)
		}
	}
	counts = counter.Counts()
	if counts.Stale {
		err = errors.New("the watch is behind")
	}
	return counts, result, err
}

func (l *Leases) look(confirm bool) (leases.Counts, reports.Result, finding) {
	c, result, err := l.read(confirm)
	switch {
	case err != nil:
		return c, result, unreadable(err)
	case l.named && c.Valid+c.Expired+c.Released+c.Malformed == 0:
		return c, result, finding{unknown: true, found: "no such object"}
	}
	found := fmt.Sprintf("%d valid, %d expired, %d released and %d malformed", c.Valid, c.Expired, c.Released, c.Malformed)
	return c, result, finding{found: found, details: evidence(result)}
}

const leaseSubjects = "k.Lease(namespace, name) or k.Leases(namespace, selector)"

// HaveValidLeases succeeds when so many [Leases] have a holder and have not expired. The count is an integer or a matcher.
// A selection that has never matched a Lease satisfies only the assertion that there is none, and only in a namespace that exists.
func HaveValidLeases(count any) types.GomegaMatcher {
	want := newCount(count, "valid lease")
	return &liveMatcher[*Leases]{
		name: "HaveValidLeases", subjects: leaseSubjects, expected: "have " + want.text,
		look: func(l *Leases, confirm bool) finding {
			counts, result, f := l.look(confirm)
			if f.unknown {
				return f
			}
			valid, _ := result.Metric("valid")
			if caveat := valid.Caveat; caveat != nil && counts.Valid == 0 && !want.isDecidedDespite(caveat) {
				return finding{unknown: true, found: "no valid lease, and " + caveat.Reason}
			}
			return want.judge(counts.Valid, f)
		},
	}
}

// HaveLeaderChanges succeeds when the [Leases] have passed to another holder so many times since
// the subject was made. A first acquisition is no change. The count is an integer or a matcher.
func HaveLeaderChanges(count any) types.GomegaMatcher {
	want := newCount(count, "leader change")
	return &liveMatcher[*Leases]{
		name: "HaveLeaderChanges", subjects: leaseSubjects, expected: "have " + want.text,
		look: func(l *Leases, confirm bool) finding {
			if l.beforeErr != nil {
				return unreadable(l.beforeErr)
			}
			counts, result, f := l.look(confirm)
			changes, measured := result.Metric("holder_changes")
			if f.unknown {
				return f
			}
			if confirm && !measured {
				return finding{unknown: true, found: "no such object"}
			}
			n := counts.HolderChanges - l.changesBefore
			f.found = plural(n, "leader change") + ", and " + f.found
			f = want.judge(n, f)
			holdsForMore := f.holds && want.judge(math.MaxInt32, f).holds
			if changes.Range != nil && !holdsForMore {
				f.unknown, f.found = true, "at least "+f.found+", as a watch lost events"
			}
			return f
		},
	}
}
