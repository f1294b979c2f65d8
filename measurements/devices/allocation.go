package devices

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/dra"
	"github.com/plimsoll/plimsoll/internal/wording"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

// namesNoted is how many waiting claims the notes of a result name.
const namesNoted = 50

// claim is what is kept of a ResourceClaim.
type claim struct {
	allocated, deleting bool
	// pod is the pod for which the claim was made, or empty.
	pod types.UID
}

var claimView = framework.NewView(func(object *unstructured.Unstructured) claim {
	allocation, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "allocation")
	c := claim{allocated: allocation != nil, deleting: object.GetDeletionTimestamp() != nil}
	for _, owner := range object.GetOwnerReferences() {
		if owner.APIVersion == "v1" && owner.Kind == "Pod" {
			c.pod = owner.UID
		}
	}
	return c
}, "metadata.ownerReferences", "metadata.deletionTimestamp", "status.allocation")

// waitingClaim is a claim that has not been allocated yet.
type waitingClaim struct {
	ref fold.Ref
	// since is the claim's first sighting.
	since time.Time
}

// allocation is the fold. Only a claim's first allocation counts: the controller takes it back when the pods have ended.
type allocation struct {
	params.Adjuster[Config]
	claims             *fold.Source
	waiting            map[types.UID]waitingClaim
	toAllocation       fold.Stopwatch[types.UID]
	creations          creations
	earlier, abandoned int
}

func (m *allocation) Attach(sources *fold.Sources, config Config) error {
	*m = allocation{waiting: map[types.UID]waitingClaim{}, creations: newCreations()}
	m.claims = fold.Watch(sources, claimView, config.query(), m.onClaim)
	// A pod does not have the labels of its claims, so the selectors do not apply to it.
	fold.Watch(sources, lacksClaimView, framework.Query{Namespace: config.Namespace}, m.creations.onPod)
	return nil
}

func (m *allocation) Wait(config Config) fold.Wait {
	nothingWaits := func() bool { return len(m.waiting)+len(m.creations.lacking) == 0 }
	return fold.Wait{Timeout: cmp.Or(config.Timeout, defaultWait), Done: nothingWaits}
}

func (m *allocation) onClaim(c fold.Change[claim]) {
	if c.Old == nil {
		m.add(c)
	}
	object := c.Object()
	if _, waits := m.waiting[object.UID]; !waits {
		return
	}
	switch {
	case object.Value.allocated:
		m.toAllocation.Stop(object.UID, object.Namespace, object.Name, c.When)
	case c.New == nil || object.Value.deleting:
		m.abandoned++
		m.toAllocation.Abandon(object.UID, c.When)
	default:
		return
	}
	delete(m.waiting, object.UID)
}

// add takes the first sighting of a claim. One that existed already is not timed, but counts as waiting if it was made for a pod.
func (m *allocation) add(c fold.Change[claim]) {
	object := c.New
	// A claim is created with no allocation. One that first shows with it, with no gap before, only came into the selector.
	onlyNewlySelected := !c.Net && object.Value.allocated
	if c.Initial || onlyNewlySelected {
		m.earlier++
		holdsUpPod := object.Value.pod != "" && !object.Value.allocated && !object.Value.deleting
		if !holdsUpPod {
			return
		}
	} else {
		m.toAllocation.Start(object.UID, c.When)
		m.creations.onClaim(object.Value.pod, c.When)
	}
	ref := fold.Ref{APIVersion: dra.APIVersion, Kind: dra.Claims.Kind, Namespace: object.Namespace, Name: object.Name}
	m.waiting[object.UID] = waitingClaim{ref: ref, since: c.When.At}
}

func (m *allocation) Write(sheet *fold.Sheet, config Config) {
	allocated, running, abandoned := m.toAllocation.Counts()
	total := allocated + len(m.waiting) + m.abandoned
	ofClaims := sheet.From(m.claims)
	m.toAllocation.Write(ofClaims, allocationMetric)
	m.creations.write(sheet)
	ofClaims.Count(allocatedMetric.Of(float64(allocated), total))
	ofClaims.Current(unallocatedMetric.Of(float64(len(m.waiting)), total))
	ofClaims.Count(abandonedMetric.Of(float64(m.abandoned), total))
	if m.earlier > 0 {
		sheet.Notef("claims that existed already, and gave no sample: %d", m.earlier)
	}
	selection.NoteUnsampled(sheet, allocated+running+abandoned, "new claims", allocated, allocationMetric.Name,
		selection.Unsampled{Count: running, Why: "still wait"},
		selection.Unsampled{Count: abandoned, Why: "were deleted first"})

	m.judgeWaiting(ofClaims, config)
	p99 := allocationMetric.Name + ".p99"
	if !sheet.Has(p99) {
		ofClaims.Decide(p99, reports.Inconclusive, "no new "+selection.Describe(dra.Claims.Kind, config.query())+" was seen to be allocated")
		return
	}
	for _, limit := range config.limits() {
		ofClaims.Require(fold.AtMost(allocationMetric.Name+limit.Suffix, limit.Most), "")
	}
}

// judgeWaiting keeps the result from passing while a claim waits. The percentiles alone would pass one such claim among a few hundred.
func (m *allocation) judgeWaiting(sheet *fold.Sheet, config Config) {
	noneWaits := fold.Exactly(unallocatedMetric.Name, 0)
	if len(m.waiting) == 0 {
		sheet.Require(noneWaits, "")
		return
	}
	var names []string
	var longest time.Duration
	for _, w := range m.waiting {
		names = append(names, fold.Name(w.ref.Namespace, w.ref.Name))
		longest = max(longest, sheet.Now().Sub(w.since))
		sheet.Blame(w.ref)
	}
	slices.Sort(names)
	sheet.Notef("unallocated: %s", wording.Some(names, namesNoted, ", "))
	waited := reports.Seconds.Format(longest.Seconds())
	detail := fmt.Sprintf("claims that wait for devices, for up to %s: %s", waited, selection.FirstFew(names))
	sheet.Detail(detail, unallocatedMetric.Name)

	timedOut := config.Timeout > 0 && sheet.Waited(config.Timeout) >= config.Timeout
	if timedOut || longest >= config.longestWait() {
		sheet.Require(noneWaits, detail)
	} else {
		sheet.Decide(unallocatedMetric.Name, reports.Inconclusive, detail)
	}
}
