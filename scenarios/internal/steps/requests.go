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
	"sync"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/internal/sent"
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
	client, err := r.Client.Apart()
	if err != nil {
		return err
	}
	mix, err := q.mixOf(ctx, r, client)
	if err != nil {
		client.Close()
		return err
	}
	endWatches, err := q.watch(ctx, r)
	if err != nil {
		client.Close()
		return err
	}
	return q.run(ctx, r, func(ctx context.Context) error {
		defer client.Close()
		defer endWatches()
		if mix == nil && q.Duration == 0 {
			<-ctx.Done()
			return ctx.Err()
		}
		if mix == nil {
			return objects.Sleep(ctx, q.Duration)
		}
		graceful, release := WithGrace(ctx, inFlightGrace)
		defer release()
		result := r.Meter.Stream(r.Step).Steady(ctx, q.perSecond, q.Duration, load.MaxReads, mix.Action(graceful))
		q.report(r, result)
		return cmp.Or(failedReads(r, result), ctx.Err())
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

// mixOf finds what each read will ask for. It returns nil for a step with watchers alone.
func (q *Requests) mixOf(ctx context.Context, r *Run, client *objects.Client) (*load.Mix, error) {
	if len(q.Mix) == 0 {
		return nil, nil
	}
	mix := &load.Mix{Seed: uint64(r.Seed)}
	var empty []error
	selects := false
	for _, read := range q.Mix {
		if *read.Weight == 0 {
			continue
		}
		err := read.addTo(ctx, mix, client)
		switch {
		case errors.Is(err, errNoMatch) && read.Verb == "list":
			empty = append(empty, read.At.Wrap(err))
		case err != nil:
			return nil, read.At.Wrap(err)
		default:
			selects = true
		}
	}
	// In the background, later steps may make what is listed.
	if err := errors.Join(empty...); err != nil && !q.Background {
		if !selects {
			return nil, err
		}
		r.Warnf("%v", empty[0])
	}
	return mix, nil
}

// addTo adds a list even if it selects nothing, and then returns errNoMatch.
func (read *Read) addTo(ctx context.Context, mix *load.Mix, client *objects.Client) error {
	kind, err := client.AwaitKind(ctx, read.APIVersion, read.Kind, kindTimeout)
	if err != nil {
		return err
	}
	query := url.Values{}
	var names []string
	if read.Verb == "get" {
		chosen, err := choose(ctx, client, Target{kind.APIVersion, kind.Kind, read.Namespace, read.Name, read.LabelSelector})
		if err != nil {
			return fmt.Errorf("the read selects nothing: %w", err)
		}
		for _, object := range chosen.found {
			names = append(names, object.Name)
		}
	} else if query = read.query(); read.Limit > 0 {
		query.Set("limit", strconv.Itoa(read.Limit))
	}
	if read.ResourceVersion != "" {
		query.Set("resourceVersion", read.ResourceVersion)
	}
	reader, err := client.Reader(kind, read.Namespace, query)
	if err != nil {
		return err
	}
	if mix.Add(reader, names, *read.Weight); names != nil {
		return nil
	}
	found, _, err := reader.Peek(ctx)
	if err == nil && !found {
		err = fmt.Errorf("the read selects nothing: %w %s to list", errNoMatch, kind.Describe(read.Namespace, "*"))
	}
	return err
}

// watch returns once every watch is open.
func (q *Requests) watch(ctx context.Context, r *Run) (end func(), err error) {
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
	open := func(w *Watchers) error {
		kind, err := client.AwaitKind(ctx, w.APIVersion, w.Kind, kindTimeout)
		if err != nil {
			return err
		}
		reader, err := client.Reader(kind, w.Namespace, w.query())
		if err != nil {
			return err
		}
		_, version, err := reader.Peek(ctx)
		if err != nil {
			return err
		}
		return forAll(ctx, make([]struct{}, *w.Count), func(ctx context.Context, _ struct{}) error {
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
	for _, w := range q.Watchers {
		if err := open(w); err != nil {
			end()
			return nil, w.At.Wrap(err)
		}
	}
	return end, nil
}
