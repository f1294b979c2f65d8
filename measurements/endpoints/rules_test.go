//nolint:staticcheck // Endpoints are deprecated, and what is being tested.
package endpoints

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/reports"
)

type objects = []frameworktest.Object

func publishNotReady(s *corev1.Service)    { s.Spec.PublishNotReadyAddresses = true }
func namedPort(s *corev1.Service)          { s.Spec.Ports[0].TargetPort = intstr.FromString("web") }
func noPorts(s *discoveryv1.EndpointSlice) { s.Ports = nil }

func servingOn(port int32) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "web", ContainerPort: port}}}}
	}
}

func dualStack() (*corev1.Service, objects, *discoveryv1.EndpointSlice) {
	service := webService(func(s *corev1.Service) { s.Spec.IPFamilies = append(s.Spec.IPFamilies, corev1.IPv6Protocol) })
	v6 := with(webSlice("v6"), func(s *discoveryv1.EndpointSlice) { s.AddressType = discoveryv1.AddressTypeIPv6 })
	var pods objects
	for n := 1; n <= 2; n++ {
		pods = append(pods, webPod(n, func(p *corev1.Pod) {
			p.Status.PodIPs = append(p.Status.PodIPs, corev1.PodIP{IP: fmt.Sprintf("FD00:0:0::%04d", n)})
		}))
		v6.Endpoints = append(v6.Endpoints, row(n, func(e *discoveryv1.Endpoint) { e.Addresses = []string{fmt.Sprint("fd00::", n)} }))
	}
	return service, pods, v6
}

func TestWhatThePodsAskFor(t *testing.T) {
	t.Parallel()
	dual, dualPods, v6 := dualStack()
	hostname := func(subdomain string) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.Spec.Hostname, p.Spec.Subdomain = "h", subdomain }
	}
	sameIP := func(p *corev1.Pod) { p.Status.PodIPs[0].IP = ipOf(1) }
	foreign := with(webSlice("b", row(9)), func(s *discoveryv1.EndpointSlice) { s.Labels[discoveryv1.LabelManagedBy] = "mesh" })
	for name, test := range map[string]struct {
		config  Config
		objects objects
		want    [3]int // missing, extra, mismatched
	}{
		"ready pods":         {objects: append(published(2, 1), webService(), webPod(1), webPod(2))},
		"no pods":            {objects: objects{webService(), with(webSlice("a"), noPorts), legacyOf("web")}},
		"unpublished pod":    {objects: append(published(1), webService(), webPod(1), webPod(2)), want: [3]int{1, 0, 0}},
		"stale endpoint":     {objects: append(published(1, 2), webService(), webPod(1)), want: [3]int{0, 1, 0}},
		"only legacy lacks":  {objects: objects{webService(), webPod(1), webSlice("a", row(1))}, want: [3]int{1, 0, 0}},
		"slices only":        {config: Config{SlicesOnly: true}, objects: objects{webService(), webPod(1), webSlice("a", row(1))}},
		"unready pod":        {objects: objects{webService(), webPod(1, unready), webSlice("a", row(1, state(false, false, false))), with(legacyOf("web", 1), notReady)}},
		"unready but listed": {objects: append(published(1), webService(), webPod(1, unready)), want: [3]int{0, 0, 1}},

		"terminating pod serves, and is not in Endpoints": {objects: objects{webService(), webPod(1, deleting), webSlice("a", row(1, state(false, true, true))), legacyOf("web")}},
		"terminating pod listed as before":                {objects: append(published(1), webService(), webPod(1, deleting)), want: [3]int{0, 1, 1}},

		"publishNotReady is ready, not serving":   {objects: objects{webService(publishNotReady), webPod(1, unready), webSlice("a", row(1, state(true, false, false))), legacyOf("web", 1)}},
		"publishNotReady keeps a terminating pod": {objects: objects{webService(publishNotReady), webPod(1, deleting), webSlice("a", row(1, state(true, true, true))), legacyOf("web", 1)}},
		"publishNotReady listed as serving":       {objects: append(published(1), webService(publishNotReady), webPod(1, unready)), want: [3]int{0, 0, 1}},

		"failed pod is absent": {objects: append(published(), webService(), webPod(1, func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }))},
		"failed pod listed":    {objects: append(published(1), webService(), webPod(1, func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed })), want: [3]int{0, 1, 0}},
		"pod with no IP":       {objects: append(published(), webService(), webPod(1, func(p *corev1.Pod) { p.Status.PodIPs = nil }))},
		"pod of another app":   {objects: append(published(), webService(), webPod(1, func(p *corev1.Pod) { p.Labels["app"] = "db" }))},
		"pod elsewhere":        {objects: append(published(), webService(), webPod(1, func(p *corev1.Pod) { p.Namespace = "other" }))},
		"pod lacks one key":    {objects: append(published(), webService(func(s *corev1.Service) { s.Spec.Selector["zone"] = "a" }), webPod(1))},

		"dual stack: 4 in slices, 2 in Endpoints": {objects: append(append(published(1, 2), dual, v6), dualPods...)},
		"dual stack without its IPv6 slice":       {objects: append(append(published(1, 2), dual), dualPods...), want: [3]int{2, 0, 0}},
		"a family that the Service lacks":         {objects: append(append(published(1, 2), webService(), v6), dualPods...), want: [3]int{0, 2, 0}},
		"a family that the pod lacks":             {objects: append(published(1), dual, webPod(1))},

		"named port":       {objects: append(published(1), webService(namedPort), webPod(1, servingOn(8080)))},
		"named port moved": {objects: append(published(1), webService(namedPort), webPod(1, servingOn(9090))), want: [3]int{0, 0, 1}},
		"unresolved port":  {objects: objects{webService(namedPort), webPod(1), with(webSlice("a", row(1)), noPorts), legacyOf("web")}},
		"portless headless": {objects: objects{
			webService(func(s *corev1.Service) { s.Spec.Ports, s.Spec.ClusterIP = nil, corev1.ClusterIPNone }), webPod(1),
			with(webSlice("a", row(1)), noPorts), with(legacyOf("web", 1), func(e *corev1.Endpoints) { e.Subsets[0].Ports = nil }),
		}},

		"hostname of another subdomain": {objects: append(published(1), webService(), webPod(1, hostname("db")))},
		"hostname left out":             {objects: append(published(1), webService(), webPod(1, hostname("web"))), want: [3]int{0, 0, 1}},
		"hostname set": {config: Config{SlicesOnly: true}, objects: objects{
			webService(), webPod(1, hostname("web")), webSlice("a", row(1, func(e *discoveryv1.Endpoint) { e.Hostname = ptr.To("h") })),
		}},

		"twice alike":            {objects: append(published(1), webService(), webPod(1), webSlice("b", row(1)))},
		"twice, once wrong":      {objects: append(published(1), webService(), webPod(1), webSlice("b", row(1, state(false, false, false)))), want: [3]int{0, 0, 1}},
		"one address, two pods":  {objects: append(published(1), webService(), webPod(1), webPod(2, sameIP)), want: [3]int{1, 0, 0}},
		"an older pod's UID":     {objects: append(published(1), webService(), webPod(1, func(p *corev1.Pod) { p.UID = "newer" })), want: [3]int{0, 0, 1}},
		"endpoint with no pod":   {objects: append(published(), webService(), webSlice("b", row(1, func(e *discoveryv1.Endpoint) { e.TargetRef = nil }))), want: [3]int{0, 1, 0}},
		"another manager's":      {objects: append(published(), webService(), foreign), want: [3]int{0, 1, 0}},
		"another manager, apart": {config: Config{ManagedBy: "endpointslice-controller.k8s.io"}, objects: append(published(), webService(), foreign)},
	} {
		t.Run(name, func(t *testing.T) {
			c, m := startWith(t, test.config, test.objects...)
			wantCounts(t, c.Gather(m), test.want)

			// The same state must be reached event by event, in either order.
			for _, order := range []func(int) int{func(i int) int { return i }, func(i int) int { return len(test.objects) - 1 - i }} {
				c, m := startWith(t, test.config)
				for i := range test.objects {
					c.Apply(test.objects[order(i)])
				}
				wantCounts(t, c.Gather(m), test.want)
			}
		})
	}
}

func TestUnmanagedServicesAreNoEvidence(t *testing.T) {
	t.Parallel()
	for _, edit := range []func(*corev1.Service){
		func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeExternalName },
		func(s *corev1.Service) { s.Spec.Selector = nil },
	} {
		c, m := startWith(t, Config{}, append(published(2), webService(edit), webPod(1))...)
		wantVerdict(t, c.Gather(m), reports.Inconclusive, "no Service with a selector")

		c, m = startSettled(t)
		c.Apply(webService(edit))
		c.Delete(webPod(1))
		wantCounts(t, c.Gather(m), [3]int{})
	}
}

func TestANamespaceThatIsBeingDeletedIsSetAside(t *testing.T) {
	t.Parallel()
	c, m := startSettled(t)
	shop := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", DeletionTimestamp: &metav1.Time{Time: c.Now()}}}
	c.Delete(published()...)
	c.Apply(shop)
	c.Advance(2 * grace)
	wantCounts(t, c.Gather(m), [3]int{})
	c.Delete(shop) // as if its successor's Service had been seen first
	wantCounts(t, c.Gather(m), [3]int{1, 0, 0})
}

func TestAPodWhoseNodeIsGoneMayBeInOrOutOfSlices(t *testing.T) {
	t.Parallel()
	c, m := startSettled(t)
	c.Delete(theNode())
	wantCounts(t, c.Gather(m), [3]int{})
	c.Apply(webSlice("a"))
	wantCounts(t, c.Gather(m), [3]int{})
	c.Apply(theNode())
	wantCounts(t, c.Gather(m), [3]int{1, 0, 0})

	c, m = startWith(t, Config{}, webService(publishNotReady), webPod(1), legacyOf("web", 1))
	c.Delete(theNode())
	wantCounts(t, c.Gather(m), [3]int{1, 0, 0})
}

func TestTruncatedEndpointsNeedOnlyBeASubset(t *testing.T) {
	t.Parallel()
	all, numbers := objects{webService()}, make([]int, 1001)
	for i := range numbers {
		numbers[i] = i + 1
		all = append(all, webPod(i+1), webSlice(fmt.Sprint("s", i), row(i+1)))
	}
	truncated := func(e *corev1.Endpoints) {
		e.Annotations = map[string]string{corev1.EndpointsOverCapacity: "truncated"}
	}
	c, m := startWith(t, Config{}, append(all, with(legacyOf("web", numbers[:1000]...), truncated))...)
	wantCounts(t, c.Gather(m), [3]int{})

	c.Apply(with(legacyOf("web", append(numbers[:999:999], 2000)...), truncated))
	wantCounts(t, c.Gather(m), [3]int{0, 1, 0})
	c.Apply(legacyOf("web", numbers[:1000]...))
	wantCounts(t, c.Gather(m), [3]int{1, 1, 0})
}

func TestSubsetsAreComparedAsSets(t *testing.T) {
	t.Parallel()
	ports := []corev1.EndpointPort{{Name: "a", Port: 1}, {Name: "b", Port: 2}}
	digest := func(subsets ...corev1.EndpointSubset) uint64 {
		return slimLegacy(&corev1.Endpoints{Subsets: subsets}).digest
	}
	whole := digest(corev1.EndpointSubset{Addresses: addresses(1, 2), Ports: ports})
	regrouped := digest(
		corev1.EndpointSubset{Addresses: addresses(2, 1), Ports: ports[1:]},
		corev1.EndpointSubset{Addresses: addresses(2), Ports: ports},
		corev1.EndpointSubset{Addresses: addresses(1), Ports: ports[:1]})
	crossed := digest(corev1.EndpointSubset{Addresses: addresses(1), Ports: ports[:1]}, corev1.EndpointSubset{Addresses: addresses(2), Ports: ports[1:]})
	if whole != regrouped || whole == crossed {
		t.Errorf("whole %x, regrouped %x, crossed %x", whole, regrouped, crossed)
	}
}
