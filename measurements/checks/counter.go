package checks

import (
	"cmp"
	"container/list"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/expr"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

// candidate is what is kept of each version of an object.
type candidate struct {
	expr.Snapshot
	controller *metav1.OwnerReference
}

// member is a selected object.
type member struct {
	namespace, name string
	// matches is what where said, and key is what groupBy did.
	matches bool
	key     string
	// term is what sum gave, and added is what the total has of it.
	term, added float64
	// unsure is set while the member would count as an orphan, but its owner may yet be seen.
	counts, unsure bool
	// fresh is set for a new object until it first counts.
	fresh   bool
	updates int

	group   *group
	inGroup *list.Element
	owner   *owner
	inOwner *list.Element
}

func (o *member) String() string { return fold.Name(o.namespace, o.name) }

type counter struct {
	params.Adjuster[CountConfig]
	countExpressions
	// owners is nil unless orphans are counted.
	owners  *owners
	groups  groups
	members map[types.UID]*member
	count   *fold.Gauge
	total   total
	served  bool
	errors  expr.Errors

	seen, unsure, created, deleted, updates int
	// latest is the last member that began to count. peakBy is the member that took the count to its peak.
	busiest, firstCreated, latest, peakBy *member
	peak                                  int
	peakAt                                time.Time
}

func (m *counter) Attach(sources *fold.Sources, config CountConfig) error {
	set, expressions := config.compile()
	set.UseRedactor(sources.Env().Redactor())
	*m = counter{countExpressions: expressions, members: map[types.UID]*member{}, count: sources.NewGauge(), busiest: &member{}}
	if config.Orphans {
		set.Keep("metadata.ownerReferences")
		m.owners = newOwners(sources, config.Namespace, m.recount)
	}
	view := expr.NewView(set, func(u *unstructured.Unstructured, s expr.Snapshot) candidate {
		return candidate{set.Light(s), controllerOf(u)}
	})
	source := fold.Watch(sources, view, config.query(), m.onChange)
	source.Observe(func() { m.served = m.served || source.Served() })
	sources.OnSynced(func(when fold.Moment) {
		m.groups.sample(when)
		m.total.sample(when)
		if m.count.Value > m.peak {
			m.peak, m.peakAt, m.peakBy = m.count.Value, when.At, m.latest
		}
	})
	return nil
}

func (m *counter) onChange(c fold.Change[candidate]) {
	object := c.Object()
	if c.Old == nil {
		m.seen++
		m.members[object.UID] = &member{namespace: object.Namespace, name: object.Name, fresh: !c.Initial}
	}
	o := m.members[object.UID]
	if c.New == nil {
		o.matches = false
		if o.counts {
			m.deleted++
		}
		m.recount(o)
		o.leaveOwner(m.owners)
		delete(m.members, object.UID)
		return
	}
	m.evaluate(o, c)
	if ref := object.Value.controller; m.owners != nil && ref != nil {
		m.owners.adopt(o, ref, c.Initial)
	}
	m.recount(o)
	if c.Old != nil && o.counts {
		m.updates++
		o.updates++
		if o.updates > m.busiest.updates {
			m.busiest = o
		}
	}
}

func (m *counter) evaluate(o *member, c fold.Change[candidate]) {
	pair := expr.PairOf(c, func(object *framework.Object[candidate]) *expr.Snapshot { return &object.Value.Snapshot })
	var err error
	o.matches = true
	if m.where != nil {
		o.matches, err = m.where.Holds(pair)
		m.errors.Add(err, "where", o.namespace, o.name)
	}
	if o.matches && m.groupBy != nil {
		o.key, err = m.groupBy.Text(pair)
		m.errors.Add(err, "groupBy", o.namespace, o.name)
	}
	if o.matches && m.sum != nil {
		o.term, err = m.sum.Number(pair)
		m.errors.Add(err, "sum", o.namespace, o.name)
	}
}

// recount brings the figures in line with how a member and its owner stand.
func (m *counter) recount(o *member) {
	counted := o.counts
	m.unsure -= one(o.unsure)
	o.counts = o.matches && (m.owners == nil || o.owner != nil && o.owner.state == gone)
	o.unsure = o.matches && o.owner != nil && o.owner.state == unseen
	m.count.Value += one(o.counts) - one(counted)
	m.unsure += one(o.unsure)
	if o.counts && !counted {
		m.latest = o
	}
	if o.counts && o.fresh {
		m.created++
		m.firstCreated = cmp.Or(m.firstCreated, o)
		o.fresh = false
	}
	m.groups.place(o)
	term := o.term * float64(one(o.counts))
	m.total.replace(o.added, term)
	o.added = term
}

func one(is bool) int {
	if is {
		return 1
	}
	return 0
}

func (m *counter) Wait(config CountConfig) fold.Wait {
	if config.Count == nil {
		return fold.Wait{Timeout: 2 * ownerDelay, Done: func() bool { return m.unsure == 0 }}
	}
	return fold.Wait{Timeout: config.timeout(), Done: func() bool {
		isReached := m.unsure == 0 && m.count.Value == *config.Count
		return isReached || m.errors.Count > 0
	}}
}

func (m *counter) Write(sheet *fold.Sheet, config CountConfig) {
	if !m.served {
		sheet.Doubt(fmt.Sprintf("the cluster has no kind %s in %s", config.Kind, config.APIVersion))
		return
	}
	nothingSeen := "no " + selection.Describe(config.Kind, config.query()) + " was seen"
	if m.seen == 0 {
		sheet = sheet.NeverMatched(nothingSeen)
	}
	// An error, or an owner that is not known yet, may hide an object that counts.
	figure := func(info framework.MetricInfo, sure int) reports.Metric {
		return info.Of(float64(sure), max(m.seen, 1)).Between(float64(sure), float64(sure+m.unsure+m.errors.Count))
	}
	sheet.Current(figure(countMetric, m.count.Value))
	sheet.Min(figure(leastMetric, m.count.Min))
	sheet.Max(figure(mostMetric, m.count.Max))
	sheet.Max(figure(createdMetric, m.created)) // unlike a count of changes, its zero can be the limit that there be none
	sheet.Count(figure(deletedMetric, m.deleted), figure(updatesMetric, m.updates))
	sheet.Series(countMetric, &m.count.Timeline)
	if m.seen > 0 {
		sheet.Max(figure(busiestMetric, m.busiest.updates))
	} else {
		sheet.Notef("%s", nothingSeen)
	}
	if g := &m.groups; g.most > 0 {
		sheet.Max(figure(largestGroupMetric, g.most))
		sheet.Min(figure(smallestGroupMetric, g.least))
	}
	if m.sum != nil {
		m.total.write(sheet, max(m.seen, 1), m.unsure+m.errors.Count > 0)
	}
	names := m.names()
	m.explain(sheet, names)
	m.errors.Write(sheet)
	if config.Count == nil {
		sheet.Decide("", reports.Pass, "")
	} else if m.errors.Count == 0 {
		detail := strings.TrimSuffix(fmt.Sprintf("after %v: %s", config.timeout(), names), ": ")
		sheet.Require(fold.Exactly(countMetric.Name, *config.Count), detail)
	}
}

// explain names the objects behind the figures.
func (m *counter) explain(sheet *fold.Sheet, names string) {
	tell := func(text string, metrics ...string) {
		sheet.Notef("%s", text)
		sheet.Detail(text, metrics...)
	}
	var largest string
	if g := &m.groups; g.most > 0 {
		largest = fmt.Sprintf("the largest group was %s at %s, with %s", m.groupBy.Show(g.largest), clock(g.largestAt), g.largestMembers)
		tell(largest, largestGroupMetric.Name)
	}
	if names != "" {
		tell("counted: "+names, countMetric.Name)
	}
	if m.peak > 0 {
		sheet.Detail(strings.TrimSuffix(fmt.Sprintf("reached at %s with %s; %s", clock(m.peakAt), m.peakBy, largest), "; "), mostMetric.Name)
	}
	if m.firstCreated != nil {
		sheet.Detail("the first was "+m.firstCreated.String(), createdMetric.Name)
	}
	if m.busiest.updates > 0 {
		tell(fmt.Sprintf("%s was updated most, %d times", m.busiest, m.busiest.updates), updatesMetric.Name, busiestMetric.Name)
	}
}

func (m *counter) names() string {
	var names []string
	for _, o := range m.members {
		if o.counts && o.owner != nil {
			names = append(names, fmt.Sprintf("%s (of %s)", o, o.owner.name))
		} else if o.counts {
			names = append(names, o.String())
		}
	}
	return selection.FirstFew(names)
}
