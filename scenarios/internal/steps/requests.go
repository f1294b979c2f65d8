package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/load"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// MaxWatchers is the most watches that one step holds.
const MaxWatchers = 100_000

// Requests is the `requests` step.
type Requests struct {
	Schedule
	Mix      []*Read     `json:"mix"      doc:"The reads to choose among, at random by their weights."`
	Watchers []*Watchers `json:"watchers" doc:"Watches to hold open meanwhile."`
}

// Selecting picks the objects of a read or a watch.
type Selecting struct {
	APIVersion    string `json:"apiVersion"    doc:"Needed only where several groups have the kind."`
	Kind          string `json:"kind"          doc:"Such as Pod."`
	Namespace     string `json:"namespace"     doc:"Default: the run's first. Ignored for a cluster-scoped kind."`
	AllNamespaces bool   `json:"allNamespaces" doc:"List or watch in every namespace."`
	LabelSelector string `json:"labelSelector" doc:"Only the objects with these labels."`
	FieldSelector string `json:"fieldSelector" doc:"List or watch only the objects with these fields."`
}

// Read is one entry of a mix.
type Read struct {
	At   Position `json:"-"`
	Verb string   `json:"verb" doc:"get or list."`
	Selecting
	Name            string   `json:"name"            doc:"The object to get. Default: any of those that exist when the step begins."`
	Limit           int      `json:"limit"           doc:"The size of the one page that a list asks for. Default: everything."`
	ResourceVersion string   `json:"resourceVersion" doc:"0 lets the server answer from its cache, however old. Default: a consistent read."`
	Weight          *float64 `json:"weight"          doc:"Its share of the reads, against the other weights. Default: 1."`
}

// Watchers is one entry of watchers.
type Watchers struct {
	At Position `json:"-"`
	Selecting
	Count *int `json:"count" doc:"How many watches. Default: 1."`
}

// Check implements [Kind].
func (q *Requests) Check(c *Check) (string, Action) {
	q.checkDuration(c, "requests")
	weights, watches := 0.0, 0
	for _, read := range q.Mix {
		read.check(c)
		weights += *read.Weight
	}
	for _, w := range q.Watchers {
		w.check(c, w.At)
		if w.Count = cmp.Or(w.Count, ptr.To(1)); *w.Count < 0 || *w.Count > MaxWatchers-watches {
			c.Failf(w.At, "count must be from 0 to the limit of %d for the step's watchers together", MaxWatchers)
			continue
		}
		watches += *w.Count
	}
	if len(q.Mix) == 0 && q.Rate == "" && watches > 0 {
		return fmt.Sprintf("requests: %d watches", watches), q
	}
	if q.checkRate(c, "requests"); weights == 0 {
		c.Failf(c.Source.Of("requests", "mix"), "the mix selects nothing: give it a read with a weight above zero")
	}
	return "requests at " + reports.PerSecond.Format(q.perSecond), q
}

func (s *Selecting) check(c *Check, at Position) {
	if s.Kind == "" {
		c.Failf(at, "the entry needs a kind")
	}
	s.Kind = source.BuiltInKind(s.Kind)
	s.APIVersion = cmp.Or(s.APIVersion, source.UsualAPIVersion(s.Kind))
	if !s.AllNamespaces {
		s.Namespace = c.namespace(s.Namespace)
	} else if s.Namespace != "" {
		c.Failf(at, "the entry has both namespace and allNamespaces")
	}
	if _, err := labels.Parse(s.LabelSelector); err != nil {
		c.Failf(at, "labelSelector %q: %w", s.LabelSelector, err)
	}
	if _, err := fields.ParseSelector(s.FieldSelector); err != nil {
		c.Failf(at, "fieldSelector %q: %w", s.FieldSelector, err)
	}
}

func (read *Read) check(c *Check) {
	read.Selecting.check(c, read.At)
	const heaviest = 1e9
	if read.Weight = cmp.Or(read.Weight, ptr.To(1.0)); !(*read.Weight >= 0 && *read.Weight <= heaviest) {
		c.Failf(read.At, "weight must be from 0 to %.0f", heaviest)
	}
	switch get := read.Verb == "get"; {
	case !get && read.Verb != "list":
		c.Failf(read.At, "verb is %q, and must be get or list%s", read.Verb, userfile.Hint(read.Verb, []string{"get", "list"}))
	case get && (read.AllNamespaces || read.FieldSelector != "" || read.Limit != 0):
		c.Failf(read.At, "allNamespaces, fieldSelector and limit go with verb: list")
	case read.Name != "" && (!get || read.LabelSelector != ""):
		c.Failf(read.At, "name goes with verb: get, in place of labelSelector")
	case read.Limit < 0:
		c.Failf(read.At, "limit is negative")
	}
}

func (s *Selecting) query() url.Values {
	query := url.Values{"labelSelector": {s.LabelSelector}, "fieldSelector": {s.FieldSelector}}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return query
}

// Do implements [Action]. What is wrong with the step is found before it goes into the background.
func (q *Requests) Do(ctx context.Context, r *Run) error {
	reading, err := q.resolve(ctx, r)
	if err != nil {
		return err
	}
	wait, err := reading.start(ctx, r)
	if err != nil {
		return err
	}
	return q.run(ctx, r, func(ctx context.Context) error {
		outcomes, err := wait(ctx)
		if len(outcomes) > 0 {
			q.report(r, outcomes[0].Result)
			err = cmp.Or(err, failedReads(r, outcomes[0].Result))
		}
		return cmp.Or(err, ctx.Err())
	})
}

// failedReads leaves some failures to RequestLatency's rules, with a warning, but not those of every read.
func failedReads(r *Run, result load.Result) error {
	var counts []string
	failed := 0
	for _, code := range slices.Sorted(maps.Keys(result.Errors)) {
		answer := strconv.Itoa(code)
		if code == sent.NoReply {
			answer = "no reply"
		}
		counts, failed = append(counts, fmt.Sprintf("%d got %s", result.Errors[code], answer)), failed+result.Errors[code]
	}
	err := fmt.Errorf("%d of %d reads failed: %s", failed, result.Started, strings.Join(counts, ", "))
	switch {
	case failed == 0:
	case failed < result.Started:
		r.Warnf("step %q: %v", r.Step, err)
	case result.Errors[sent.NoReply] == failed:
		return fmt.Errorf("%w: %w", objects.ErrNoAnswer, err)
	default:
		return err
	}
	return nil
}

// resolve finds what each read and watch will ask for.
func (q *Requests) resolve(ctx context.Context, r *Run) (*Reading, error) {
	reading := &Reading{PerSecond: q.perSecond, Duration: q.Duration}
	var empty []error
	selects := false
	for _, read := range q.Mix {
		if *read.Weight == 0 {
			continue
		}
		asking, err := read.resolve(ctx, r.Client)
		switch {
		case errors.Is(err, errNoMatch) && read.Verb == "list":
			empty = append(empty, read.At.Wrap(err))
		case err != nil:
			return nil, read.At.Wrap(err)
		default:
			selects = true
		}
		reading.Mix = append(reading.Mix, asking)
	}
	// In the background, later steps may make what is listed.
	if err := errors.Join(empty...); err != nil && !q.Background {
		if !selects {
			return nil, err
		}
		r.Warnf("%v", empty[0])
	}
	for _, w := range q.Watchers {
		kind, err := r.Client.AwaitKind(ctx, w.APIVersion, w.Kind, kindTimeout)
		if err != nil {
			return nil, w.At.Wrap(err)
		}
		reading.Watches = append(reading.Watches, Asking{At: w.At, Place: placeOf(kind, w.Namespace, ""), Query: w.query(), Count: *w.Count})
	}
	return reading, nil
}

// resolve returns a list even if it selects nothing, and then errNoMatch too.
func (read *Read) resolve(ctx context.Context, client *objects.Client) (asking Asking, err error) {
	kind, err := client.AwaitKind(ctx, read.APIVersion, read.Kind, kindTimeout)
	if err != nil {
		return asking, err
	}
	asking = Asking{At: read.At, Place: placeOf(kind, read.Namespace, ""), Query: url.Values{}, Weight: *read.Weight}
	if read.Verb == "get" {
		chosen, err := choose(ctx, client, Target{kind.APIVersion, kind.Kind, read.Namespace, read.Name, read.LabelSelector})
		if err != nil {
			return asking, fmt.Errorf("the read selects nothing: %w", err)
		}
		for _, object := range chosen.found {
			asking.Names = append(asking.Names, object.Name)
		}
	} else if asking.Query = read.query(); read.Limit > 0 {
		asking.Query.Set("limit", strconv.Itoa(read.Limit))
	}
	if read.ResourceVersion != "" {
		asking.Query.Set("resourceVersion", read.ResourceVersion)
	}
	reader, err := asking.reader(client)
	if err != nil || asking.Names != nil {
		return asking, err
	}
	found, _, err := reader.Peek(ctx)
	if err == nil && !found {
		err = fmt.Errorf("the read selects nothing: %w %s to list", errNoMatch, kind.Describe(read.Namespace, "*"))
	}
	return asking, err
}
