package reactions

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/expr"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/kube"
)

// kindTimeout covers a kind that was only just defined.
const kindTimeout = 5 * time.Second

// Options tie a reactor to its run. The functions may be nil, and are called from many goroutines.
type Options struct {
	// Seed chooses the share.
	Seed uint64
	// MayTouch is asked once about each object, whose metadata has no managedFields. Without it, every object may be touched.
	MayTouch func(context.Context, *metav1.ObjectMeta) (bool, error)
	// BeforeDelete is called before each deletion. An error spares the object, and counts as a failed write.
	BeforeDelete func(context.Context, *metav1.ObjectMeta) error
	// Trouble is told at once of the first thing that goes wrong.
	Trouble func(error)
}

// Reactor carries out a [Spec].
type Reactor struct {
	*rule
	spec     Spec
	options  Options
	env      *framework.Env
	client   *kube.Client
	resource *kube.Resource
	loop     *hub.Loop
	watch    *hub.Subscription
	stop     sync.Once

	// Only the loop uses the fields below.
	objects map[types.UID]*object
	sampler sampler
	// open has the reactions that have not ended, and lastEnded is when one last did.
	open      map[*reaction]struct{}
	lastEnded time.Time
	// ready queues the reactions that have a request to make.
	ready    []*reaction
	inFlight int
	stopping bool
	troubled bool
	result   Result
}

// version is what is kept of one version of an object.
type version struct {
	snapshot expr.Snapshot
	meta     metav1.ObjectMeta
}

// Start returns once the reactor has seen the objects that exist. For those, a condition that is true has just turned true.
func Start(ctx context.Context, env *framework.Env, spec Spec, options Options) (*Reactor, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	client, err := kube.New(env.Config(), kube.Options{})
	if err != nil {
		return nil, err
	}
	r := &Reactor{
		spec: spec, options: options, env: env.Scope(), client: client,
		objects: map[types.UID]*object{}, open: map[*reaction]struct{}{},
	}
	if err := r.start(ctx); err != nil {
		r.close()
		return nil, env.Redactor().Error(err)
	}
	return r, nil
}

func (r *Reactor) start(ctx context.Context) (err error) {
	r.resource, err = r.client.Discovery().Await(ctx, r.spec.APIVersion, r.spec.Kind, kindTimeout)
	if err != nil {
		return err
	}
	r.spec.APIVersion, r.spec.Kind = r.resource.APIVersion, r.resource.Kind
	r.rule, err = r.spec.compile() // only now is the kind's type sure to be known
	if err != nil {
		return err
	}
	if err := r.checkSubresource(); err != nil {
		return err
	}
	r.sampler = sampler{share: r.share, seed: r.options.Seed, namespacePrefix: r.env.Options().NamespacePrefix}
	query := framework.Query{
		APIVersion: r.spec.APIVersion, Kind: r.spec.Kind, Namespace: r.spec.Namespace, Name: r.spec.Name, LabelSelector: r.spec.LabelSelector,
	}
	r.loop = access.Scope(r.env).NewLoop()
	r.watch = access.Hub(r.env).Subscribe(r.loop, access.Key(r.view(), query), r.onEvent)
	return r.watch.Sync(ctx)
}

func (r *Reactor) checkSubresource() error {
	switch subresource := r.spec.Subresource; {
	case subresource != "" && !r.resource.HasSubresource(subresource):
		return fmt.Errorf("a %s has no subresource %q", r.spec.Kind, subresource)
	case subresource == "" && r.patch != nil && r.patch.changesStatus() && r.resource.HasSubresource("status"):
		return fmt.Errorf("the server drops a patch of a %s's status unless the step has subresource: status", r.spec.Kind)
	}
	return nil
}

func (r *Reactor) view() framework.View[version] {
	r.set.UseRedactor(r.env.Redactor())
	r.set.Keep("metadata.name", "metadata.namespace", "metadata.uid", "metadata.resourceVersion", "metadata.generateName",
		"metadata.creationTimestamp", "metadata.deletionTimestamp", "metadata.labels", "metadata.ownerReferences")
	needsFields := r.patch != nil && len(r.patch.lists) > 0
	return expr.NewView(r.set, func(u *unstructured.Unstructured, snapshot expr.Snapshot) version {
		if !needsFields {
			snapshot = r.set.Light(snapshot)
		}
		return version{snapshot, metav1.ObjectMeta{
			Name: u.GetName(), Namespace: u.GetNamespace(), UID: u.GetUID(), ResourceVersion: u.GetResourceVersion(),
			GenerateName: u.GetGenerateName(), CreationTimestamp: u.GetCreationTimestamp(), DeletionTimestamp: u.GetDeletionTimestamp(),
			Labels: u.GetLabels(), OwnerReferences: u.GetOwnerReferences(),
		}}
	})
}

// Due counts the reactions that wait for their delay or are being written, and says when one last ended. It sends no request.
func (r *Reactor) Due() (count int, last time.Time) {
	r.loop.Do(func() { count, last = len(r.open), r.lastEnded })
	return count, last
}

// Failed counts the writes that have failed so far.
func (r *Reactor) Failed() (count int) {
	r.loop.Do(func() { count = r.result.Failed })
	return count
}

// Stop catches up with the cluster, makes the writes that are due by then, and ends the reactor. It may be repeated.
func (r *Reactor) Stop(ctx context.Context) *Result {
	r.stop.Do(func() {
		_, behind := r.watch.CatchUp(ctx)
		r.loop.Do(r.dropNotDue)
		_ = r.loop.Wait(ctx, func() bool { return len(r.open) == 0 }) // what is left is noted below
		r.close()
		r.loop.Do(func() { r.noteMissing(behind) })
	})
	return &r.result
}

// noteMissing records what the reactor may have left undone. behind is why its last catch-up failed, or nil.
func (r *Reactor) noteMissing(behind error) {
	if behind != nil {
		r.result.noteDoubt(fmt.Errorf("its watch was not known to be current at the end: %w", behind))
	}
	if len(r.open) > 0 {
		r.result.noteDoubt(fmt.Errorf("it fell behind: %d reactions that were due were never made", len(r.open)))
	}
	clear(r.open)
	for _, spell := range r.watch.Health().Spells {
		if spell.Lossy {
			r.result.longestGap = max(r.result.longestGap, time.Duration(spell.Seconds*float64(time.Second)))
		}
	}
}

func (r *Reactor) close() {
	r.env.Close()
	r.client.Close()
}
