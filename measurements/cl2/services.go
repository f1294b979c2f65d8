package cl2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/timing"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	serviceLatencyName            = "ServiceCreationLatency"
	waitForReady, waitForDeletion = "waitForReady", "waitForDeletion"
	toFirstEndpoint               = "a Service counts as available at its first ready endpoint: nothing connects to it"
)

var (
	availableMetric       = framework.MetricInfo{Name: "create_to_available", Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Doc: "From a Service's first sighting to its first ready endpoint, by the label type: clusterip, nodeport or loadbalancer."}
	assignedMetric        = framework.MetricInfo{Name: "create_to_assigned", Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Doc: "From there to a load balancer's address, where one was assigned."}
	unavailableMetric     = framework.MetricInfo{Name: "unfinished", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "Services that have had no ready endpoint yet."}
	droppedServicesMetric = framework.MetricInfo{Name: "abandoned", Unit: reports.Count, Better: reports.Lower, Doc: "Services that were deleted before they had one."}
)

type service struct {
	kind     string
	assigned bool
}

type sliceState struct {
	service string
	ready   bool
}

var (
	serviceView = framework.NewView(func(s *corev1.Service) service {
		return service{strings.ToLower(string(cmp.Or(s.Spec.Type, corev1.ServiceTypeClusterIP))), len(s.Status.LoadBalancer.Ingress) > 0}
	}, "spec.type", "status.loadBalancer")
	sliceView = framework.NewView(func(s *discoveryv1.EndpointSlice) sliceState {
		isReady := func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) }
		return sliceState{s.Labels[discoveryv1.LabelServiceName], slices.ContainsFunc(s.Endpoints, isReady)}
	}, "metadata.labels", "endpoints.conditions")
)

type serviceLatencyConfig struct {
	selector
	WaitTimeout  time.Duration `json:"waitTimeout"  doc:"How long waitForReady and waitForDeletion wait. Default: 10m."`
	CheckIngress bool          `json:"checkIngress" doc:"Skipped: Ingresses are not measured."`
}

func (c serviceLatencyConfig) Validate() error {
	return errors.Join(selection.Validate(c.query()), selection.NotNegative("waitTimeout", c.WaitTimeout))
}

func (c serviceLatencyConfig) Skips() []string {
	skips := []string{"reachability is not checked: " + toFirstEndpoint}
	if c.CheckIngress {
		skips = append(skips, "checkIngress: Ingresses are not measured")
	}
	return skips
}

func serviceLatencyMethod() framework.Method {
	return framework.Define(framework.Method{
		Name: serviceLatencyName, Summary: "Times Services from creation to their first ready endpoint. Nothing connects to them.",
		PassRule: "A Service was timed, and no waitForReady or waitForDeletion timed out.",
		Metrics:  []framework.MetricInfo{availableMetric, assignedMetric, unavailableMetric, droppedServicesMetric},
		Actions:  []string{waitForReady, waitForDeletion}, NeedsStart: true,
	}, func(config serviceLatencyConfig) *serviceLatency { return &serviceLatency{config: config} })
}

type timedService struct {
	service
	// created is zero for a Service that predates Start.
	created timing.Moment
}

type serviceLatency struct {
	config serviceLatencyConfig
	env    *framework.Env
	loop   *framework.Loop

	services, waiting map[types.NamespacedName]*timedService
	// readySlices counts a Service's slices with a ready endpoint. They can be seen before the Service is.
	readySlices     map[types.NamespacedName]int
	available       map[string]*reports.Samples
	assigned        reports.Samples
	seen, abandoned int
	timeouts        []string
}

func (m *serviceLatency) Start(ctx context.Context, env *framework.Env) (err error) {
	m.env, m.readySlices, m.available = env, map[types.NamespacedName]int{}, map[string]*reports.Samples{}
	m.services, m.waiting = map[types.NamespacedName]*timedService{}, map[types.NamespacedName]*timedService{}
	m.loop, err = follow(ctx, env, func(loop *framework.Loop) {
		framework.Watch(loop, serviceView, m.config.query(), m.onService)
		framework.Watch(loop, sliceView, framework.Query{Namespace: m.config.Namespace, LabelSelector: discoveryv1.LabelServiceName}, m.onSlice)
	})
	return err
}

func (m *serviceLatency) onService(e framework.Event[service]) {
	object := cmp.Or(e.New, e.Old)
	key := types.NamespacedName{Namespace: object.Namespace, Name: object.Name}
	s := m.services[key]
	switch {
	case e.New == nil || object.Value.kind == "externalname":
		if m.waiting[key] != nil {
			m.abandoned++
		}
		delete(m.services, key)
		delete(m.waiting, key)
		return
	case s == nil:
		s = &timedService{}
		if !e.Initial {
			s.created = timing.Of(e)
		}
		m.seen++
		m.services[key], m.waiting[key] = s, s
	}
	if object.Value.assigned && !s.assigned && !s.created.IsZero() {
		timing.Record(&m.assigned, s.created, timing.Of(e))
	}
	s.kind, s.assigned = object.Value.kind, s.assigned || object.Value.assigned
	m.checkAvailable(key, timing.Of(e))
}

func (m *serviceLatency) onSlice(e framework.Event[sliceState]) {
	if e.Old != nil && e.Old.Value.ready {
		key := types.NamespacedName{Namespace: e.Old.Namespace, Name: e.Old.Value.service}
		if m.readySlices[key]--; m.readySlices[key] == 0 {
			delete(m.readySlices, key)
		}
	}
	if e.New != nil && e.New.Value.ready {
		key := types.NamespacedName{Namespace: e.New.Namespace, Name: e.New.Value.service}
		m.readySlices[key]++
		m.checkAvailable(key, timing.Of(e))
	}
}

func (m *serviceLatency) checkAvailable(key types.NamespacedName, at timing.Moment) {
	s := m.waiting[key]
	if s == nil || m.readySlices[key] == 0 {
		return
	}
	if delete(m.waiting, key); !s.created.IsZero() {
		timing.Record(samplesOf(m.available, s.kind), s.created, at)
	}
}

func samplesOf(byKind map[string]*reports.Samples, kind string) *reports.Samples {
	if byKind[kind] == nil {
		byKind[kind] = &reports.Samples{}
	}
	return byKind[kind]
}

func serviceNames(services map[types.NamespacedName]*timedService) string {
	var names []string
	for key := range services {
		names = append(names, key.String())
	}
	return firstFew(names)
}

// Act waits. An action has no result, so a timeout is also kept for the gather, which it fails.
func (m *serviceLatency) Act(ctx context.Context, action string, config serviceLatencyConfig) (err error) {
	left, state := m.waiting, "have no ready endpoint"
	if action == waitForDeletion {
		left, state = m.services, "still exist"
	}
	timeout := cmp.Or(config.WaitTimeout, 10*time.Minute)
	m.loop.Settle(ctx, framework.State, timeout, func() bool { return len(left) == 0 }, func(stale error) {
		if err = stale; err == nil && len(left) > 0 {
			err = fmt.Errorf("after %v, %d Services %s: %s", timeout, len(left), state, serviceNames(left))
			m.timeouts = append(m.timeouts, err.Error())
		}
	})
	return err
}

func (m *serviceLatency) Gather(ctx context.Context) (reports.Result, error) {
	r := reports.Result{Method: serviceLatencyName, Notes: []string{toFirstEndpoint}}
	stale := m.loop.CatchUp(ctx, framework.State)
	m.loop.Do(func() {
		available := map[string]*reports.Samples{}
		finished := 0
		for kind, samples := range m.available {
			available[kind], finished = samples.Clone(), finished+samples.Len()
		}
		for _, s := range m.waiting {
			if !s.created.IsZero() && stale == nil {
				samplesOf(available, s.kind).AddUnfinished(m.env.Now().Sub(s.created.At).Seconds())
			}
		}
		for _, kind := range slices.Sorted(maps.Keys(available)) {
			like := availableMetric.Like()
			like.Labels = map[string]string{"type": kind}
			r.AddSamples(like, available[kind])
		}
		r.AddSamples(assignedMetric.Like(), &m.assigned)
		timing.AllowForUnseen(&r, m.loop.BlindSpells(), stale)
		r.Add(unavailableMetric.Of(float64(len(m.waiting)), m.seen), droppedServicesMetric.Of(float64(m.abandoned), m.seen))
		if len(m.waiting) > 0 {
			r.Notes = append(r.Notes, "no ready endpoint yet: "+serviceNames(m.waiting))
		}
		switch {
		case len(m.timeouts) > 0:
			r.Decide("", reports.Fail, strings.Join(m.timeouts, "; "))
		case stale != nil:
			r.Doubt(stale.Error())
		case finished == 0:
			r.Doubt("no " + selection.Describe("Service", m.config.query()) + " was created and got a ready endpoint after the start")
		default:
			r.Decide("", reports.Pass, "")
		}
	})
	return r, nil
}
