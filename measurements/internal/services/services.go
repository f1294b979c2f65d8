// Package services times Services from their creation to their first ready endpoint.
package services

import (
	"cmp"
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
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

// The actions.
const WaitForReady, WaitForDeletion = "waitForReady", "waitForDeletion"

const toFirstEndpoint = "a Service counts as available at its first ready endpoint: nothing connects to it"

var (
	availableMetric = framework.MetricInfo{
		Name: "create_to_available", Unit: reports.Seconds, Better: reports.Lower, Distribution: true,
		Labels: []framework.Label{{Name: "type", Values: []string{"clusterip", "nodeport", "loadbalancer"}}},
		Doc: "From a Service's first sighting to its first ready endpoint, by the label type: clusterip, nodeport or " +
			"loadbalancer.",
	}
	assignedMetric = framework.MetricInfo{
		Name: "create_to_assigned", Unit: reports.Seconds, Better: reports.Lower, Distribution: true,
		Doc: "From a Service's first sighting to its load balancer's address, where one was assigned.",
	}
	unavailableMetric = framework.MetricInfo{
		Name: "unfinished", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Doc: "Services that have had no ready endpoint yet.",
	}
	abandonedMetric = framework.MetricInfo{
		Name: "abandoned", Unit: reports.Count, Better: reports.Lower,
		Doc: "Services that were deleted before they had one.",
	}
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
		kind := cmp.Or(s.Spec.Type, corev1.ServiceTypeClusterIP)
		return service{kind: strings.ToLower(string(kind)), assigned: len(s.Status.LoadBalancer.Ingress) > 0}
	}, "spec.type", "status.loadBalancer")
	sliceView = framework.NewView(func(s *discoveryv1.EndpointSlice) sliceState {
		isReady := func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) }
		return sliceState{s.Labels[discoveryv1.LabelServiceName], slices.ContainsFunc(s.Endpoints, isReady)}
	}, "metadata.labels", "endpoints.conditions")
)

// Config selects Services.
type Config struct {
	selection.Objects
	WaitTimeout  time.Duration `json:"waitTimeout"  default:"10m" min:"0" limit:"timeout" doc:"How long waitForReady and waitForDeletion wait."`
	CheckIngress bool          `json:"checkIngress" doc:"Skipped: Ingresses are not measured."`
}

func (c Config) Validate() error {
	return errors.Join(selection.Validate(c.Query()), params.Validate(c))
}

// Needs lists what ClusterLoader2 measures here and Plimsoll does not.
func (c Config) Needs() framework.Needs {
	skips := []framework.Skip{{Reason: "reachability is not checked: " + toFirstEndpoint}}
	if c.CheckIngress {
		skips = append(skips, framework.Skip{Reason: "checkIngress: Ingresses are not measured"})
	}
	return framework.Needs{Skips: skips}
}

// Metrics are those of [Latency].
func Metrics() []framework.MetricInfo {
	return []framework.MetricInfo{availableMetric, assignedMetric, unavailableMetric, abandonedMetric}
}

type timedService struct {
	service
	// created is zero for a Service that predates Start.
	created fold.Moment
}

// Latency is the fold.
type Latency struct {
	services, waiting map[types.NamespacedName]*timedService
	// readySlices counts a Service's slices with a ready endpoint. They can be seen before the Service is.
	readySlices map[types.NamespacedName]int
	// available is by the Service's type.
	available                map[string]*fold.Durations
	assigned                 fold.Stopwatch[types.NamespacedName]
	seen, earlier, abandoned int
	timeouts                 []string
}

func (m *Latency) Attach(sources *fold.Sources, config Config) error {
	*m = Latency{
		services: map[types.NamespacedName]*timedService{}, waiting: map[types.NamespacedName]*timedService{},
		readySlices: map[types.NamespacedName]int{}, available: map[string]*fold.Durations{},
	}
	fold.Watch(sources, serviceView, config.Query(), m.onService)
	fold.Watch(sources, sliceView, framework.Query{Namespace: config.Namespace, LabelSelector: discoveryv1.LabelServiceName}, m.onSlice)
	return nil
}

func (m *Latency) onService(c fold.Change[service]) {
	object := c.Object()
	key := types.NamespacedName{Namespace: object.Namespace, Name: object.Name}
	if c.New == nil || object.Value.kind == "externalname" { // such a Service has no endpoints
		m.drop(key, c.When)
		return
	}
	s := m.services[key]
	if s == nil {
		s = m.add(key, c)
	}
	s.kind = object.Value.kind
	if m.available[s.kind] == nil {
		m.available[s.kind] = &fold.Durations{}
	}
	if s.kind != "loadbalancer" {
		m.assigned.Drop(key)
	} else if !s.assigned && !s.created.IsZero() {
		m.assigned.Start(key, s.created)
	}
	s.assigned = s.assigned || object.Value.assigned
	if s.assigned {
		m.assigned.Stop(key, key.Namespace, key.Name, c.When)
	}
	m.checkAvailable(key, c.When)
}

func (m *Latency) add(key types.NamespacedName, c fold.Change[service]) *timedService {
	s := &timedService{}
	if c.Initial {
		m.earlier++
	} else {
		s.created = c.When
	}
	m.seen++
	m.services[key] = s
	m.waiting[key] = s
	return s
}

func (m *Latency) drop(key types.NamespacedName, when fold.Moment) {
	if s := m.waiting[key]; s != nil {
		m.abandoned++
		if !s.created.IsZero() {
			m.available[s.kind].AddAbandoned(when.Since(s.created))
		}
	}
	m.assigned.Abandon(key, when)
	delete(m.services, key)
	delete(m.waiting, key)
}

func (m *Latency) onSlice(e fold.Change[sliceState]) {
	if e.Old != nil && e.Old.Value.ready {
		key := types.NamespacedName{Namespace: e.Old.Namespace, Name: e.Old.Value.service}
		m.readySlices[key]--
		if m.readySlices[key] == 0 {
			delete(m.readySlices, key)
		}
	}
	if e.New != nil && e.New.Value.ready {
		key := types.NamespacedName{Namespace: e.New.Namespace, Name: e.New.Value.service}
		m.readySlices[key]++
		m.checkAvailable(key, e.When)
	}
}

func (m *Latency) checkAvailable(key types.NamespacedName, at fold.Moment) {
	s := m.waiting[key]
	if s == nil || m.readySlices[key] == 0 {
		return
	}
	delete(m.waiting, key)
	if !s.created.IsZero() {
		m.available[s.kind].Add(at.Since(s.created))
	}
}

func serviceNames(services map[types.NamespacedName]*timedService) string {
	var names []string
	for key := range services {
		names = append(names, key.String())
	}
	return selection.FirstFew(names)
}

// Act waits. An action has no result, so a timeout is also kept for the gather, which it fails.
func (m *Latency) Act(action string, config Config) (fold.Wait, error) {
	left, state := m.waiting, "have no ready endpoint"
	if action == WaitForDeletion {
		left, state = m.services, "still exist"
	}
	timeout := cmp.Or(config.WaitTimeout, 10*time.Minute)
	return fold.Wait{Timeout: timeout, Done: func() bool { return len(left) == 0 }, Write: func(sheet *fold.Sheet) {
		if len(left) > 0 && sheet.Coverage().Stale() == nil {
			reason := fmt.Sprintf("after %v, %d Services %s: %s", timeout, len(left), state, serviceNames(left))
			m.timeouts = append(m.timeouts, reason)
			sheet.Decide("", reports.Fail, reason)
		}
	}}, nil
}

func (m *Latency) Write(sheet *fold.Sheet, config Config) {
	running, timed := map[string][]fold.Moment{}, 0
	for _, s := range m.waiting {
		if !s.created.IsZero() {
			running[s.kind] = append(running[s.kind], s.created)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(m.available)) {
		sheet.With("type", kind).Durations(availableMetric, m.available[kind], running[kind]...)
		timed += m.available[kind].Len()
	}
	// Many clusters assign no addresses at all.
	if assigned, _, _ := m.assigned.Counts(); assigned > 0 {
		m.assigned.Percentiles(sheet, assignedMetric)
	}
	sheet.Current(unavailableMetric.Of(float64(len(m.waiting)), m.seen))
	sheet.Count(abandonedMetric.Of(float64(m.abandoned), m.seen))
	sheet.Notef(toFirstEndpoint)
	if len(m.waiting) > 0 {
		sheet.Notef("no ready endpoint yet: %s", serviceNames(m.waiting))
	}
	selection.NoteUnsampled(sheet, m.seen, "Services", timed, availableMetric.Name,
		selection.Unsampled{Count: m.earlier, Why: "existed already"},
		selection.Unsampled{Count: m.seen - m.earlier - timed, Why: "have had no ready endpoint"})
	switch {
	case len(m.timeouts) > 0:
		sheet.Decide("", reports.Fail, strings.Join(m.timeouts, "; "))
	case timed == 0:
		sheet.Doubt("no " + selection.Describe("Service", config.Query()) + " was created and got a ready endpoint after the start")
	default:
		sheet.Decide("", reports.Pass, "")
	}
}
