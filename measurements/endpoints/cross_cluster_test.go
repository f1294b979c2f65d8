//nolint:staticcheck // Endpoints are deprecated, and what is being tested.
package endpoints

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/reports"
)

func in(namespace string, e *corev1.Endpoints) *corev1.Endpoints {
	e.Namespace = namespace
	return e
}

func startOnHost(host *frameworktest.Cluster, config Config) *Measurement {
	config.Against, config.Grace = "main", grace
	m := New(config)
	host.Start(m)
	return m
}

func TestWhatCountsAsTheSameObject(t *testing.T) {
	t.Parallel()
	first := func(edit func(*corev1.EndpointAddress)) *corev1.Endpoints {
		return with(legacyOf("web", 1, 2), func(e *corev1.Endpoints) { edit(&e.Subsets[0].Addresses[0]) })
	}
	differs := [3]int{0, 0, 1}
	for name, test := range map[string]struct {
		host   objects
		want   [3]int
		reason string
	}{
		"other order": {host: objects{legacyOf("web", 2, 1)}},
		"other target UID and namespace": {host: objects{first(func(a *corev1.EndpointAddress) {
			a.TargetRef.UID, a.TargetRef.Namespace, a.TargetRef.ResourceVersion = "x", "y", "3"
		})}},
		"the API server's own": {host: objects{legacyOf("web", 1, 2), in("default", legacyOf("kubernetes", 7))}},
		"no copy":              {want: [3]int{1, 0, 0}, reason: "a: shop/web"},
		"host only":            {host: objects{legacyOf("web", 1, 2), legacyOf("old")}, want: [3]int{0, 1, 0}, reason: "a: shop/old"},
		"an address less":      {host: objects{legacyOf("web", 1)}, want: differs, reason: "lacks 10.0.0.2"},
		"an address more":      {host: objects{legacyOf("web", 1, 2, 3)}, want: differs, reason: "also has 10.0.0.3"},
		"readiness":            {host: objects{with(legacyOf("web", 1, 2), notReady)}, want: differs, reason: "ready is false"},
		"port":                 {host: objects{with(legacyOf("web", 1, 2), func(e *corev1.Endpoints) { e.Subsets[0].Ports[0].Port++ })}, want: differs, reason: "ports"},
		"IP":                   {host: objects{first(func(a *corev1.EndpointAddress) { a.IP = ipOf(9) })}, want: differs, reason: "address is 10.0.0.9"},
		"hostname":             {host: objects{first(func(a *corev1.EndpointAddress) { a.Hostname = "h" })}, want: differs},
		"node":                 {host: objects{first(func(a *corev1.EndpointAddress) { a.NodeName = nil })}, want: differs},
		"target name":          {host: objects{first(func(a *corev1.EndpointAddress) { a.TargetRef.Name = "x" })}, want: differs},
	} {
		t.Run(name, func(t *testing.T) {
			host := frameworktest.New(t)
			host.Peer("a").Apply(legacyOf("web", 1, 2))
			host.Apply(test.host...)
			r := host.Gather(startOnHost(host, Config{}))
			wantCounts(t, r, test.want)
			wantVerdict(t, r, r.Verdict, test.reason)
		})
	}
}

func TestNamespaceMappings(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("n", 62)
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte("a-"+long)))
	for _, test := range [][4]string{
		{"same", "a", "shop", "shop"},
		{"x-{namespace}-of-{tenant}", "a", "shop", "x-shop-of-a"},
		{"virtualcluster", "a", long[1:], "a-" + long[1:]},
		{"virtualcluster", "a", long, "a-" + long[:55] + "-" + sum[:5]},
	} {
		m, err := newMapping(test[0], test[1])
		if got := m.toHost(test[2]); err != nil || got != test[3] || !m.covers(got) {
			t.Errorf("%q: got %q, %v", test, got, err)
		}
	}
}

func TestBadConfigsAreRefused(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]Config{
		"negative":          {Grace: -1},
		"labelSelector":     {LabelSelector: "a in"},
		"need a host":       {Remedy: remedyRequeue},
		"can be none or":    {Against: "h", Remedy: "delete"},
		"{namespace} in it": {Against: "h", NamespaceMapping: "{tenant}"},
		"{namespace} once":  {Against: "h", NamespaceMapping: "{cluster}-{namespace}"},
		"both the host":     {Against: "h", Tenants: []string{"h"}},
		"no cluster is":     {Against: "h"},
	} {
		if err := New(config).Start(t.Context(), frameworktest.New(t).Env()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestEachTenantHasItsOwnFigures(t *testing.T) {
	t.Parallel()
	host := frameworktest.New(t)
	a, ab := host.Peer("a"), host.Peer("a-b")
	m := startOnHost(host, Config{NamespaceMapping: "virtualcluster"})
	a.Apply(legacyOf("web", 1))
	host.Advance(2 * time.Second)
	host.Apply(in("a-shop", legacyOf("web", 1)), in("a-b-shop", legacyOf("old")), in("nobodys", legacyOf("web")))
	// Both of these are a-b-c/db on the host.
	a.Apply(in("b-c", legacyOf("db", 1)))
	ab.Apply(in("c", legacyOf("db", 2)))
	host.Apply(in("a-b-c", legacyOf("db", 2)))

	r := host.Gather(m)
	wantCounts(t, r, [3]int{0, 1, 1})
	wantValue(t, r, "tenant.extra{tenant=a-b}", 1)
	wantValue(t, r, "tenant.mismatched{tenant=a}", 1)
	wantValue(t, r, "tenant.lag.max{tenant=a-b}", 0)
	wantValue(t, r, "tenant.lag.p50{tenant=a}", 2)
	if !strings.Contains(strings.Join(r.Notes, ""), "a-b-c/db") {
		t.Errorf("no note of the collision: %q", r.Notes)
	}
}

func TestOnlySelectedHostObjectsCount(t *testing.T) {
	t.Parallel()
	host := frameworktest.New(t)
	host.Peer("a").Apply(legacyOf("web", 1))
	host.Apply(with(legacyOf("web", 1), func(e *corev1.Endpoints) { e.Labels = map[string]string{"synced": "yes"} }), legacyOf("own"))
	wantCounts(t, host.Gather(startOnHost(host, Config{HostSelector: "synced"})), [3]int{})
}

func TestAnUnreadableTenantIsUnknownAndStopsNoOther(t *testing.T) {
	t.Parallel()
	host := frameworktest.New(t)
	a, b := host.Peer("a"), host.Peer("b")
	a.Apply(legacyOf("web", 1))
	b.Apply(legacyOf("web", 2))
	host.Apply(in("a-shop", legacyOf("web", 1)), in("b-shop", legacyOf("web", 2)))
	b.Disconnect()
	m := startOnHost(host, Config{NamespaceMapping: "virtualcluster"})

	r := host.Gather(m)
	wantVerdict(t, r, reports.Inconclusive, "tenant b is unknown")
	wantValue(t, r, "tenants_unknown", 1)
	wantValue(t, r, "tenant.missing{tenant=a}", 0)
	wantRange(t, r, "tenant.extra{tenant=b}", 0, math.Inf(1))

	a.Apply(legacyOf("web", 3))
	wantVerdict(t, host.Gather(m), reports.Fail, "a: shop/web")

	b.Resume()
	r = host.Gather(m)
	wantValue(t, r, "tenants_unknown", 0)
	wantValue(t, r, "compared", 2)
	wantRange(t, r, "tenant.extra{tenant=b}", 0, math.Inf(1)) // it went unseen for longer than the grace
}

func TestNoTenantAndNoHostAreNoPass(t *testing.T) {
	t.Parallel()
	host := frameworktest.New(t)
	wantVerdict(t, host.Gather(startOnHost(host, Config{})), reports.Inconclusive, "no tenant's Endpoints")
	host.Peer("a").Apply(legacyOf("web", 1))
	host.Apply(legacyOf("web", 1))
	m := startOnHost(host, Config{})
	host.Disconnect()
	wantVerdict(t, host.Gather(m), reports.Inconclusive, "cannot be reached")
}

func TestTenantsJoinAndLeave(t *testing.T) {
	t.Parallel()
	host := frameworktest.New(t)
	m := startOnHost(host, Config{NamespaceMapping: "{tenant}-{namespace}"})
	a := host.Peer("a")
	a.Apply(legacyOf("web", 1), legacyOf("db", 2))
	host.Apply(in("a-shop", legacyOf("web", 1)))
	host.Advance(time.Minute)
	act := func(action string) error {
		return fold.Act(t.Context(), m, func() (fold.Wait, error) { return m.fold.Act(action, Config{Tenants: []string{"a"}}) })
	}
	if err := act(actionJoin); err != nil {
		t.Fatal(err)
	}
	if m.AddTenant(t.Context(), a.Env()) == nil {
		t.Error("joined twice")
	}
	wantCounts(t, host.Gather(m), [3]int{1, 0, 0})

	if err := act(actionLeave); err != nil {
		t.Fatal(err)
	}
	a.Delete(legacyOf("web"))
	host.Apply(in("a-shop", legacyOf("later")))
	host.Advance(time.Minute)
	r := host.Gather(m)
	wantCounts(t, r, [3]int{1, 0, 0})
	wantValue(t, r, "tenants", 0)

	if err := act(actionJoin); err != nil {
		t.Fatal(err)
	}
	wantValue(t, host.Gather(m), "tenant.extra{tenant=a}", 2)
}

func TestARemedyWaitsForTheGraceAndRepeats(t *testing.T) {
	t.Parallel()
	host := frameworktest.New(t)
	a := host.Peer("a")
	calls := make(chan Finding, 10)
	m := startOnHost(host, Config{NamespaceMapping: "virtualcluster", RemedyFunc: func(_ context.Context, f Finding) error {
		calls <- f
		return errors.New("no luck")
	}})
	a.Apply(legacyOf("quick", 1))
	host.Advance(grace - time.Second)
	host.Apply(in("a-shop", legacyOf("quick", 1)))
	a.Apply(legacyOf("web", 1))
	for range 2 {
		host.Advance(grace)
		if f := <-calls; f.Kind != "missing" || f.Tenant != "a" || f.Namespace != "shop" || f.HostNamespace != "a-shop" || f.Name != "web" {
			t.Errorf("got %+v", f)
		}
	}
	for failures := 0.0; failures < 2; time.Sleep(time.Millisecond) {
		host.Advance(time.Microsecond)
		failures = metricOf(t, host.Gather(m), "remedy_failures").Value
	}
}
