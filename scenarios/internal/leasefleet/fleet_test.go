package leasefleet_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/scenarios/internal/leasefleet"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func TestValidate(t *testing.T) {
	for want, spec := range map[string]leasefleet.Spec{
		"namespace is required":   {Count: 1},
		`name "A"`:                {Namespace: "ns", Name: "A", Count: 1},
		`label value "a b"`:       {Namespace: "ns", Count: 1, Labels: map[string]string{"app": "a b"}},
		"must not be negative":    {Namespace: "ns", Count: -1},
		"give count":              {Namespace: "ns"},
		"above the limit":         {Namespace: "ns", Count: 1e6},
		"count is only 1":         {Namespace: "ns", Count: 1, Abandon: 2},
		"only to a step with":     {Namespace: "ns", Abandon: 1, Duration: time.Second},
		"after needs abandon":     {Namespace: "ns", Count: 1, After: time.Second},
		"whole number of seconds": {Namespace: "ns", Count: 1, Duration: 1500 * time.Millisecond},
		"must be shorter":         {Namespace: "ns", Count: 1, RenewEvery: time.Minute},
	} {
		if err := spec.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", spec, err, want)
		}
	}
}

func TestFleet(t *testing.T) {
	cluster := testcluster.Shared(t)
	namespace, proxy := testcluster.Namespace(t, cluster), faultproxy.New(t, cluster.Config())
	client := coordinationclient.NewForConfigOrDie(proxy.Config()).Leases(namespace)
	var created atomic.Int32
	fleet, err := leasefleet.New(proxy.Config(), leasefleet.Options{Labels: map[string]string{"run": "1"}, Created: func(l *coordinationv1.Lease) {
		if l.Kind == "Lease" && l.UID != "" && l.Labels["run"] == "1" && l.Labels["app"] == "server" {
			created.Add(1)
		}
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer fleet.Close()
	// renewing reports whether a lease changes while server-0 is renewed three times.
	renewing := func(name string) bool {
		version := func(name string) string {
			lease, err := client.Get(t.Context(), name, metav1.GetOptions{})
			if err != nil {
				t.Fatal(err)
			}
			return lease.ResourceVersion
		}
		before := version(name)
		for range 3 {
			last := version("server-0")
			testcluster.Eventually(t, func() error {
				if version("server-0") == last {
					return errors.New("server-0 is not renewed")
				}
				return nil
			})
		}
		return version(name) != before
	}

	proxy.LoseReplies(2)
	hold := leasefleet.Spec{Namespace: namespace, Count: 3, Labels: map[string]string{"app": "server"}, RenewEvery: 100 * time.Millisecond, Abandon: 1}
	if _, err := fleet.Apply(t.Context(), hold); err != nil || created.Load() != 3 {
		t.Fatalf("with two replies lost, %d leases were reported: %v", created.Load(), err)
	}
	if renewing("server-2") {
		t.Error("the abandoned lease is still renewed")
	}
	if _, err := fleet.Apply(t.Context(), leasefleet.Spec{Namespace: namespace, Abandon: 1, After: 200 * time.Millisecond}); err != nil {
		t.Fatal(err)
	}
	testcluster.Eventually(t, func() error {
		if renewing("server-1") {
			return errors.New("server-1 is still renewed")
		}
		return nil
	})
	if _, err := fleet.Apply(t.Context(), leasefleet.Spec{Namespace: namespace, Abandon: 2}); err == nil || !strings.Contains(err.Error(), "1 are held") {
		t.Errorf("abandoning more than are held gave %v", err)
	}

	var claimed, refused atomic.Int32
	other, err := leasefleet.New(cluster.Config(), leasefleet.Options{
		Creating: func(string, string) error { claimed.Add(1); return nil },
		Refused:  func(string, string) { refused.Add(1) },
		Created:  func(l *coordinationv1.Lease) { t.Errorf("another fleet claimed %s", l.Name) },
	})
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	if _, err := other.Apply(t.Context(), hold); !apierrors.IsAlreadyExists(err) {
		t.Errorf("holding another fleet's leases gave %v", err)
	}
	if claimed.Load() != refused.Load() {
		t.Errorf("%d creates were announced, and %d reported as refused", claimed.Load(), refused.Load())
	}
}
