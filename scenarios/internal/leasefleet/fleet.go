// Package leasefleet holds and renews leases, to stand in for a fleet of servers.
package leasefleet

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/times"
)

const (
	maxInFlight  = 32
	renewTimeout = 10 * time.Second
)

var leases = &kube.Resource{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Plural: "leases", Namespaced: true}

// Options tie a fleet to its run.
type Options struct {
	// Labels go on every lease, beside the step's own.
	Labels map[string]string
	// Creating comes before each create, and can refuse it. It may be nil.
	Creating func(namespace, name string) error
	// Refused follows a create that is known to have made nothing. It may be nil.
	Refused func(namespace, name string)
	// Created is given each lease as the server made it, with apiVersion and kind.
	// It is called from several goroutines, and only during Apply. It may be nil.
	Created func(*coordinationv1.Lease)
}

// Fleet runs the `leases` steps of one cluster. It deletes nothing: the run does, which Options.Created tells of each lease.
type Fleet struct {
	client   *kube.Client
	options  Options
	inFlight chan struct{}
	ctx      context.Context
	cancel   context.CancelFunc
	workers  sync.WaitGroup

	mu     sync.Mutex
	groups map[types.NamespacedName]*group
}

// group is the leases of one namespace and name.
type group struct {
	made    int
	holders []*holder
}

// holder renews one lease until it is stopped.
type holder struct {
	stop    chan struct{}
	stopped chan struct{}
	// progress is that of the step which created the lease.
	progress *Progress
	// leaseGone says that somebody has deleted the lease. Read it only once stopped is closed.
	leaseGone bool
}

// New returns a fleet that holds nothing yet. It sends no request.
func New(config *rest.Config, options Options) (*Fleet, error) {
	client, err := kube.New(config, kube.Options{})
	if err != nil {
		return nil, err
	}
	f := &Fleet{
		client:   client,
		options:  options,
		inFlight: make(chan struct{}, maxInFlight),
		groups:   map[types.NamespacedName]*group{},
	}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	return f, nil
}

// Apply runs one step. It returns once the new leases exist and, unless the step
// has an After, the abandoned ones have had their last renewal. Renewals go on until Close.
func (f *Fleet) Apply(ctx context.Context, spec Spec) (*Progress, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	spec = spec.withDefaults()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ctx.Err() != nil {
		return nil, fmt.Errorf("cannot %s: the fleet is closed", spec)
	}
	key := types.NamespacedName{Namespace: spec.Namespace, Name: spec.Name}
	if f.groups[key] == nil {
		f.groups[key] = &group{}
	}
	g := f.groups[key]
	progress := &Progress{leases: spec.Count, period: spec.RenewEvery}
	if err := f.hold(ctx, g, spec, progress); err != nil {
		return nil, err
	}

	keep := len(g.holders) - spec.Abandon
	if keep < 0 {
		return nil, fmt.Errorf("cannot %s: %d are held", spec, len(g.holders))
	}
	abandoned := g.holders[keep:]
	g.holders = g.holders[:keep:keep]
	if spec.After == 0 {
		abandon(abandoned, progress)
		return progress, nil
	}
	f.workers.Go(func() {
		if times.Sleep(f.ctx, spec.After) {
			abandon(abandoned, progress)
		}
	})
	return progress, nil
}

// Close ends all renewals and waits for them. It may be repeated.
func (f *Fleet) Close() {
	f.cancel()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.workers.Wait()
	f.client.Close()
}

func abandon(holders []*holder, progress *Progress) {
	for _, h := range holders {
		close(h.stop)
	}
	for _, h := range holders {
		<-h.stopped
		if !h.leaseGone {
			progress.abandoned.Add(1)
		}
	}
}

func (f *Fleet) hold(ctx context.Context, g *group, spec Spec, progress *Progress) error {
	first := g.made
	g.made += spec.Count
	holders := make([]*holder, spec.Count)
	creates, failed := errgroup.WithContext(ctx)
	creates.SetLimit(maxInFlight)
	for i := 0; i < spec.Count && failed.Err() == nil; i++ {
		creates.Go(func() error {
			// A sibling's failure must not cancel this create, or its lease could go unrecorded.
			lease, err := f.create(ctx, spec, fmt.Sprintf("%s-%d", spec.Name, first+i))
			if err != nil {
				return err
			}
			h := &holder{stop: make(chan struct{}), stopped: make(chan struct{}), progress: progress}
			holders[i] = h
			// First renewals are spread over the period, so that the fleet does not write in bursts.
			delay := time.Duration(float64(spec.RenewEvery) * float64(i+1) / float64(spec.Count))
			f.workers.Go(func() { f.renewUntilStopped(h, lease, delay, spec.RenewEvery) })
			return nil
		})
	}
	err := creates.Wait()
	for _, h := range holders {
		if h != nil {
			g.holders = append(g.holders, h)
		}
	}
	if err != nil {
		return err
	}
	return ctx.Err()
}

func (f *Fleet) create(ctx context.Context, spec Spec, name string) (*coordinationv1.Lease, error) {
	labels := map[string]string{}
	maps.Copy(labels, spec.Labels)
	maps.Copy(labels, f.options.Labels)
	now := metav1.NewMicroTime(time.Now().Truncate(time.Microsecond))
	want := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: spec.Namespace, Name: name, Labels: labels},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &name, LeaseDurationSeconds: ptr.To(int32(spec.Duration / time.Second)),
			AcquireTime: &now, RenewTime: &now,
		},
	}
	if f.options.Creating != nil {
		if err := f.options.Creating(spec.Namespace, name); err != nil {
			return nil, err
		}
	}
	lease, err := f.send(ctx, want)
	if err != nil {
		return nil, fmt.Errorf("create lease %s/%s: %w", spec.Namespace, name, err)
	}
	lease.APIVersion, lease.Kind = leases.APIVersion, leases.Kind
	if f.options.Created != nil {
		f.options.Created(lease.DeepCopy())
	}
	return lease, nil
}

// send creates a lease. It accepts a lease that exists only if an earlier attempt, whose reply was lost, made it.
func (f *Fleet) send(ctx context.Context, want *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	body, contentType, err := kube.Encode(leases, want)
	if err != nil {
		return nil, err
	}
	created, err := f.client.Create(ctx, kube.Creation{
		Request: kube.Request{
			Method:      http.MethodPost,
			Path:        leases.Path(want.Namespace, ""),
			Accept:      kube.AcceptObject,
			ContentType: contentType,
			Body:        body,
		},
		Name: want.Name,
		IsOurs: func(body []byte) bool {
			var existing coordinationv1.Lease
			return kube.Decode(body, &existing) == nil && existing.Spec.AcquireTime.Equal(want.Spec.AcquireTime)
		},
	})
	if err != nil {
		if !created.Uncertain && f.options.Refused != nil {
			f.options.Refused(want.Namespace, want.Name)
		}
		return nil, err
	}
	var lease coordinationv1.Lease
	return &lease, kube.Decode(created.Object, &lease)
}

// renewUntilStopped tries again after a failed renewal, as a real holder would. A lease that was deleted stays deleted.
func (f *Fleet) renewUntilStopped(h *holder, lease *coordinationv1.Lease, delay, period time.Duration) {
	defer close(h.stopped)
	namespace, name, uid := lease.Namespace, lease.Name, lease.UID
	started := time.Now()
	due := started.Add(delay)
	defer func() { h.progress.noteEnd(started, due) }()
	timer := time.NewTimer(delay)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-h.stop:
			return
		case <-f.ctx.Done():
			return
		}
		timer.Reset(period)
		err := f.renew(namespace, name, uid)
		switch {
		case err == nil:
			h.progress.noteRenewal(due)
			due = time.Now().Add(period)
		case isGone(err):
			h.leaseGone = true
			return
		case !kube.Unanswered(err) && !kube.Denied(err): // a server that is starting denies everything for a moment
			h.progress.noteRefusal(fmt.Errorf("renew lease %s/%s: %w", namespace, name, err))
		}
	}
}

// isGone reports whether a renewal failed because the lease has been deleted, and perhaps replaced by one with another UID.
func isGone(err error) bool {
	replaced := apierrors.IsConflict(err) || apierrors.IsInvalid(err) && strings.Contains(err.Error(), "metadata.uid")
	return replaced || apierrors.IsNotFound(err)
}

func (f *Fleet) renew(namespace, name string, uid types.UID) error {
	f.inFlight <- struct{}{}
	defer func() { <-f.inFlight }()
	ctx, cancel := context.WithTimeout(f.ctx, renewTimeout)
	defer cancel()
	now := time.Now().UTC().Format(metav1.RFC3339Micro)
	// The UID makes the server refuse the patch if someone else has created the lease again.
	_, err := f.client.Once(ctx, kube.Request{
		Method:      http.MethodPatch,
		Path:        leases.Path(namespace, name),
		ContentType: string(types.MergePatchType),
		Body:        fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"renewTime":%q}}`, uid, now),
	})
	return err
}
