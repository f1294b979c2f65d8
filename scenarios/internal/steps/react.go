package steps

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll/plimsoll/framework/reactions"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/ownership"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

const (
	// lastReactionsTimeout is for the writes that are due when the run ends.
	lastReactionsTimeout = 15 * time.Second
	// ownershipMaxAge is how long a react step goes by what it has read of namespaces, owners and dependents.
	ownershipMaxAge = 5 * time.Second
)

// React is the `react` step.
type React struct {
	reactions.Spec
	Written *userfile.Node `json:"patch" doc:"The fields to change, or a list of JSON patch operations. $(EXPR) in a text is computed from the object, and $(NOW) is the time."`

	// ordinal lets two steps with the same share choose different objects.
	ordinal uint64
	claim   *claims.Claim
}

// reactCount numbers a scenario's react steps.
type reactCount struct{ steps uint64 }

func (*React) prepare(n *userfile.Node, draft *source.Draft) error {
	return new(Patch).prepare(n, draft)
}

// Check implements [Kind].
func (re *React) Check(c *Check) (string, Action) {
	re.Kind = source.BuiltInKind(re.Kind)
	re.APIVersion = cmp.Or(re.APIVersion, source.UsualAPIVersion(re.Kind))
	if re.Namespace != "" {
		c.CheckName(c.At, "namespace", re.Namespace, validation.IsDNS1123Label)
	}
	if re.Written != nil {
		re.Written.TakeOldBooleans()
		re.Patch = re.Written.Value()
	}
	invalid := c.Fail(c.At, c.Source.Place(re.Validate(), "react"))
	if !invalid && re.Patch != nil {
		re.checkFields(c)
	}
	count := stateOf[reactCount](c)
	count.steps++
	re.ordinal = count.steps
	re.claim = c.Claim(reports.LoadClaim, re.String())
	return re.String(), re
}

// checkFields checks the patch as the patch step would, apart from the values that are computed.
func (re *React) checkFields(c *Check) {
	if re.Kind == "Secret" {
		c.Conceal(re.Written)
	}
	fixed := re.Written.Copy()
	fixed.Walk(func(n *userfile.Node) {
		if strings.Contains(n.String(), reactions.Opening) {
			*n = userfile.Node{At: n.At, Key: n.Key}
		}
	})
	target := Target{APIVersion: re.APIVersion, Kind: re.Kind, LabelSelector: objects.RunLabel}
	step := &Patch{Target: target, Type: re.Type, Subresource: re.Subresource, Written: fixed}
	step.Check(c)
}

// Do implements [Action].
func (re *React) Do(ctx context.Context, r *Run) error {
	kind, err := r.Client.Kinds().Await(ctx, re.APIVersion, re.Kind, kindTimeout)
	if err != nil {
		return err
	}
	guard := &reactionGuard{run: r, kind: kind, namespace: re.Namespace}
	reactor, err := reactions.Start(ctx, r.Env, re.Spec, reactions.Options{
		Seed:         uint64(r.Seed) ^ re.ordinal<<48,
		MayTouch:     guard.mayTouch,
		BeforeDelete: guard.checkDeletion,
		Trouble:      func(err error) { r.Logf("%s: %v", r.Step, err) },
	})
	if err != nil {
		return err
	}
	stateOf[reactors](r).add(startedReactor{reactor, r.Name, r.Step})
	var judgedFailures int
	if re.claim.HasOwnLimit("errors") {
		// The scenario's limit is gathered after the last step, and knows nothing of later failures.
		r.after(UntilLastStep, func() { judgedFailures = reactor.Failed() })
	}
	r.after(UntilEnd, func() { re.finish(r, reactor, judgedFailures) })
	return nil
}

func (re *React) finish(r *Run, reactor *reactions.Reactor, judgedFailures int) {
	ctx, cancel := r.Ending(lastReactionsTimeout)
	defer cancel()
	defer context.AfterFunc(r.Alive, cancel)()
	result := reactor.Stop(ctx)
	r.Logf("%s: acted %d times, with %d called off and %d not yet due", r.Step, result.Acted, result.CalledOff, result.NotDue)
	r.Record(func(_ *reports.Report, step *reports.Step) {
		step.Rates = []reports.Rate{{Actions: result.Acted, LatencyP99: result.LatencyP99().Seconds()}}
	})
	allowed := reactions.Allowance{Failures: judgedFailures, Outage: slices.Max(append(apiServerOutages(r), 0))}
	if err := result.Shortfall(allowed); err != nil {
		r.Evidence.Miss(re.claim, err.Error())
		return
	}
	r.Evidence.Meet(re.claim)
}

// reactionGuard keeps a react step to the run's objects. The step lasts long, so the guard forgets what it has read from time to time.
type reactionGuard struct {
	run  *Run
	kind *objects.Resource
	// namespace is the one that the step names, if any.
	namespace string

	mu      sync.Mutex
	renewed time.Time
	checker *ownership.Checker
	cascade *ownership.Cascade
}

// renew needs the lock.
func (g *reactionGuard) renew() {
	if time.Since(g.renewed) > ownershipMaxAge {
		g.renewed, g.checker, g.cascade = time.Now(), ownership.NewChecker(g.run.Client), ownership.NewCascade(g.run.Client)
	}
}

func (g *reactionGuard) mayTouch(ctx context.Context, object *metav1.ObjectMeta) (bool, error) {
	if g.run.madeByRun() {
		// A step for all pods is not meant for the control plane's.
		isSystem := strings.HasPrefix(object.Namespace, "kube-") && object.Namespace != g.namespace
		return !isSystem || g.run.Client.Owns(g.kind, object), nil
	}
	g.mu.Lock()
	g.renew()
	checker := g.checker
	g.mu.Unlock()
	return checker.WatchedBelongsToRun(ctx, ownership.Object{Kind: g.kind, Meta: object})
}

func (g *reactionGuard) checkDeletion(ctx context.Context, object *metav1.ObjectMeta) error {
	if g.kind.IsDefinition() {
		return errors.New("react does not delete a CustomResourceDefinition, which would end the watches of its kind")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.renew()
	return g.run.checkCascade(ctx, g.cascade, g.kind, object)
}

// reactors are those that the run has started.
type reactors struct {
	mu      sync.Mutex
	started []startedReactor
}

type startedReactor struct {
	*reactions.Reactor
	cluster, step string
}

func (rs *reactors) add(reactor startedReactor) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.started = append(rs.started, reactor)
}

// reactionsDue names the react steps on the step's cluster that have a reaction to make, and says when any last ended one.
func reactionsDue(r *Run) (steps []string, last time.Time) {
	all := stateOf[reactors](r)
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, reactor := range all.started {
		if reactor.cluster != r.Name {
			continue
		}
		count, ended := reactor.Due()
		if count > 0 {
			steps = append(steps, reactor.step)
		}
		if ended.After(last) {
			last = ended
		}
	}
	return steps, last
}
