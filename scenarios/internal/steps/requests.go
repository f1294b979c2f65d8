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

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/internal/kube"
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
	Weight          *float64 `json:"weight"          default:"1" doc:"Its share of the reads, against the other weights."`
}

// Watchers is one entry of watchers.
type Watchers struct {
	At Position `json:"-"`
	Selecting
	Count *int `json:"count" default:"1" doc:"How many watches."`
}

// Check implements [Kind].
func (q *Requests) Check(c *Check) (string, Action) {
	name := q.check(c)
	q.claim = c.Claim(reports.LoadClaim, name)
	return name, q
}

// check returns the step's name.
func (q *Requests) check(c *Check) string {
	q.checkDuration(c, "requests")
	weights, watches := 0.0, 0
	for _, read := range q.Mix {
		read.check(c)
		weights += *read.Weight
	}
	for _, w := range q.Watchers {
		w.check(c, w.At)
		w.Count = cmp.Or(w.Count, ptr.To(1))
		if *w.Count < 0 || *w.Count > MaxWatchers-watches {
			c.Failf(w.At, "count must be from 0 to the limit of %d for the step's watchers together", MaxWatchers)
			continue
		}
		watches += *w.Count
	}
	if len(q.Mix) == 0 && q.Rate == "" && watches > 0 {
		return fmt.Sprintf("requests: %d watches", watches)
	}
	q.checkRate(c, "requests")
	if weights == 0 {
		c.Failf(c.Source.Of("requests", "mix"), "the mix selects nothing: give it a read with a weight above zero")
	}
	return "requests at " + reports.PerSecond.Format(q.perSecond)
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
	read.Weight = cmp.Or(read.Weight, ptr.To(1.0))
	inRange := *read.Weight >= 0 && *read.Weight <= heaviest // false for NaN
	if !inRange {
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

// Do implements [Action]. Whatever is wrong with the step is found before the step goes into the background.
func (q *Requests) Do(ctx context.Context, r *Run) error {
	reads, err := q.resolve(ctx, r)
	if err != nil {
		return err
	}
	nowhere := inMissingNamespaces(ctx, r, reads.Watches)
	await, err := reads.start(ctx, r)
	if err != nil {
		return err
	}
	return q.run(ctx, r, func(ctx context.Context) error {
		checkLists := q.followEmptyLists(ctx, r, reads.Mix)
		results, err := await(ctx)
		checkLists()
		q.checkWatchedNamespaces(r, nowhere)
		if len(results) > 0 {
			q.report(r, results[0].Result)
			err = cmp.Or(err, q.failedReads(r, results[0].Result))
		}
		return q.finish(ctx, r, cmp.Or(err, ctx.Err()))
	})
}

// inMissingNamespaces returns the watches whose namespace is known not to exist. The server accepts such a watch.
func inMissingNamespaces(ctx context.Context, r *Run, watches []resolvedWatch) (nowhere []resolvedWatch) {
	for _, watch := range watches {
		if watch.From.Namespace == "" || watch.Count == 0 {
			continue
		}
		_, err := r.Client.Quiet().Get(ctx, objects.Namespaces, "", watch.From.Namespace)
		if apierrors.IsNotFound(err) {
			nowhere = append(nowhere, watch)
		}
	}
	return nowhere
}

// checkWatchedNamespaces takes the watches that had no namespace at the load's start, and misses the claim if one still has none.
func (q *Requests) checkWatchedNamespaces(r *Run, nowhere []resolvedWatch) {
	ctx, cancel := r.Ending(kube.DefaultRetryTime)
	defer cancel()
	for _, watch := range inMissingNamespaces(ctx, r, nowhere) {
		r.Evidence.Miss(q.claim, "its watchers saw nothing, as there is no namespace "+watch.From.Namespace)
	}
}

// followEmptyLists watches for the first object of each list that selected nothing at the start.
// Call check when the load has ended. It misses the step's claim if a list never had anything to select.
func (q *Requests) followEmptyLists(ctx context.Context, r *Run, mix []resolvedRead) (check func()) {
	ended := make(chan struct{})
	watching, stop := context.WithCancel(ctx)
	var following sync.WaitGroup
	for _, read := range mix {
		if !read.startedEmpty {
			continue
		}
		following.Go(func() {
			from := read.From
			selector := objects.Selector{Labels: from.Query.Get("labelSelector")}
			_, err := r.Client.Quiet().Await(watching, from.Kind, from.Namespace, selector, func(p objects.Present) bool { return len(p) > 0 })
			if err == nil {
				return
			}
			// The watch may have been refused, or may not have shown the latest objects yet.
			<-ended
			last, cancel := r.Ending(kube.DefaultRetryTime)
			defer cancel()
			if err := checkListSelects(last, r.Client, from); err != nil {
				r.Evidence.Miss(q.claim, from.At.Wrap(err).Error())
			}
		})
	}
	return func() {
		stop()
		close(ended)
		following.Wait()
	}
}

// failedReads returns an error if every read failed.
// If only some failed, it misses the step's claim, unless the scenario has its own limit on errors.
func (q *Requests) failedReads(r *Run, result load.Result) error {
	var counts []string
	failed := 0
	for _, code := range slices.Sorted(maps.Keys(result.Errors)) {
		answer := strconv.Itoa(code)
		if code == sent.NoReply {
			answer = "no reply"
		}
		counts = append(counts, fmt.Sprintf("%d got %s", result.Errors[code], answer))
		failed += result.Errors[code]
	}
	err := fmt.Errorf("%d of %d reads failed: %s", failed, result.Started, strings.Join(counts, ", "))
	switch {
	case failed == 0:
	case failed < result.Started:
		if !q.claim.HasOwnLimit("errors") {
			r.Evidence.Miss(q.claim, err.Error()+" (a limit on RequestLatency's errors can allow that)")
		}
	case result.Errors[sent.NoReply] == failed:
		return fmt.Errorf("%w: %w", kube.ErrNoAnswer, err)
	default:
		return err
	}
	return nil
}

// resolve finds what each read and watch will ask for.
func (q *Requests) resolve(ctx context.Context, r *Run) (*readShare, error) {
	mix, err := q.resolveMix(ctx, r)
	if err != nil {
		return nil, err
	}
	reads := &readShare{PerSecond: q.perSecond, Duration: q.Duration, Mix: mix}
	for _, w := range q.Watchers {
		kind, err := r.Client.Kinds().Await(ctx, w.APIVersion, w.Kind, kindTimeout)
		if err != nil {
			return nil, w.At.Wrap(err)
		}
		from := collection{At: w.At, ObjectRef: refTo(kind, w.Namespace, ""), Query: w.query()}
		reads.Watches = append(reads.Watches, resolvedWatch{From: from, Count: *w.Count})
	}
	return reads, nil
}

func (q *Requests) resolveMix(ctx context.Context, r *Run) (mix []resolvedRead, err error) {
	for _, read := range q.Mix {
		if *read.Weight == 0 {
			continue
		}
		resolved, err := read.resolve(ctx, r.Client)
		// In the background, later steps may create what is listed.
		resolved.startedEmpty = q.Background && read.Verb == "list" && errors.Is(err, errNoMatch)
		if errors.Is(err, errNoMatch) && !resolved.startedEmpty {
			resolved, err = read.resolveWhenPresent(ctx, r.Client)
		}
		if err != nil && !resolved.startedEmpty {
			return nil, read.At.Wrap(err)
		}
		mix = append(mix, resolved)
	}
	return mix, nil
}

// resolve looks up a read's kind and objects. For a list that selects nothing, it returns both the read and errNoMatch.
func (read *Read) resolve(ctx context.Context, client *objects.Client) (resolvedRead, error) {
	kind, err := client.Kinds().Await(ctx, read.APIVersion, read.Kind, kindTimeout)
	if err != nil {
		return resolvedRead{}, err
	}
	resolved := resolvedRead{
		From:   collection{At: read.At, ObjectRef: refTo(kind, read.Namespace, ""), Query: read.fullQuery()},
		Weight: *read.Weight,
	}
	if read.Verb == "list" {
		return resolved, checkListSelects(ctx, client, resolved.From)
	}
	target := Target{
		APIVersion: kind.APIVersion, Kind: kind.Kind, Namespace: read.Namespace, Name: read.Name, LabelSelector: read.LabelSelector,
	}
	chosen, err := choose(ctx, client, target)
	if err != nil {
		return resolved, fmt.Errorf("the read selects nothing: %w", err)
	}
	for _, object := range chosen.found {
		resolved.Names = append(resolved.Names, object.Name)
	}
	return resolved, nil
}

// resolveWhenPresent gives a read's objects a moment to appear, as a churn in the background may be making them again.
func (read *Read) resolveWhenPresent(ctx context.Context, client *objects.Client) (resolved resolvedRead, err error) {
	const period, patience = 100 * time.Millisecond, 3 * time.Second
	_ = wait.PollUntilContextTimeout(ctx, period, patience, true, func(context.Context) (bool, error) {
		resolved, err = read.resolve(ctx, client)
		return !errors.Is(err, errNoMatch), nil
	}) // err says what is missing
	return resolved, err
}

// fullQuery returns the query of each of the read's requests. A get has no selector, as it names its object.
func (read *Read) fullQuery() url.Values {
	query := url.Values{}
	if read.Verb == "list" {
		query = read.query()
	}
	if read.Limit > 0 {
		query.Set("limit", strconv.Itoa(read.Limit))
	}
	if read.ResourceVersion != "" {
		query.Set("resourceVersion", read.ResourceVersion)
	}
	return query
}

func checkListSelects(ctx context.Context, client *objects.Client, list collection) error {
	reads, err := client.NewReadClient()
	if err != nil {
		return err
	}
	defer reads.Close()
	reader, err := list.reader(reads)
	if err != nil {
		return err
	}
	found, _, err := reader.Peek(ctx)
	if err == nil && !found {
		return fmt.Errorf("the read selects nothing: %w %s to list", errNoMatch, list.Kind.Describe(list.Namespace, "*"))
	}
	return err
}
