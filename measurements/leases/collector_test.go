package leases_test

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/measurements/leases"
	"github.com/plimsoll/plimsoll/reports"
)

func (s site) collector(config *rest.Config, grace time.Duration, dryRun bool) *leases.Collector {
	collector := leases.NewCollector(leases.CollectorConfig{Namespace: s.namespace, LabelSelector: "app=server", Period: time.Hour, Grace: grace, DryRun: dryRun})
	must(s, s.start(config, collector))
	return collector
}

func TestCollectorLosesARace(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"dead", "deleted", "renewed"} {
		s.create(name, time.Hour)
	}
	collector := s.collector(faultproxy.Before(s.config, func(r *http.Request) (err error) {
		switch name := path.Base(r.URL.Path); name {
		case "deleted":
			err = s.client.Delete(r.Context(), name, metav1.DeleteOptions{})
		case "renewed":
			patch := fmt.Appendf(nil, `{"spec":{"leaseDurationSeconds":3600,"renewTime":%q}}`, time.Now().Format(metav1.RFC3339Micro))
			_, err = s.client.Patch(r.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		return err
	}), 0, false)

	result := s.gather(collector)
	wantVerdict(t, result, reports.Pass, "")
	wantExactly(t, result, figures{
		"culled": 1, "conflicts": 1, "already_gone": 1, "passes": 2, "lists{code=200,reason=}": 2,
		"deletes{code=200,reason=}": 1, "deletes{code=409,reason=Conflict}": 1, "deletes{code=404,reason=NotFound}": 1,
	})
	metric(t, result, "delete_latency.max{code=409}")
	s.wantLeft("renewed")
	for _, m := range result.Metrics {
		if _, ok := leases.Methods()[1].Metric(m.Name); !ok {
			t.Errorf("%s is not declared", m.Name)
		}
	}
}

func TestCollectorSpares(t *testing.T) {
	s := newSite(t)
	s.create("dead", time.Hour)
	s.create("in-grace", time.Minute)
	for name, change := range map[string]func(*coordinationv1.Lease){
		"no-duration":  func(l *coordinationv1.Lease) { l.Spec.LeaseDurationSeconds = nil },
		"no-timestamp": func(l *coordinationv1.Lease) { l.Spec = coordinationv1.LeaseSpec{} },
		"not-selected": func(l *coordinationv1.Lease) { l.Labels = nil },
	} {
		lease := held(name, name, time.Now().Add(-time.Hour))
		lease.Namespace = s.namespace
		change(lease)
		_, err := s.client.Create(t.Context(), lease, metav1.CreateOptions{})
		must(t, err)
	}

	readOnly := faultproxy.Before(s.config, func(r *http.Request) error {
		if r.Method != http.MethodGet {
			t.Errorf("a dry run sent %s %s", r.Method, r.URL.Path)
		}
		return nil
	})
	wantExactly(t, s.gather(s.collector(readOnly, 0, true)), figures{"culled": 0, "would_cull": 2})
	wantExactly(t, s.gather(s.collector(s.config, 30*time.Minute, false)), figures{"culled": 1, "malformed": 1})
	s.wantLeft("in-grace no-duration no-timestamp not-selected")
}

func TestCollectorRunsByItself(t *testing.T) {
	s := newSite(t)
	must(t, s.start(s.config, leases.NewCollector(leases.CollectorConfig{Namespace: s.namespace, LabelSelector: "app", Period: 100 * time.Millisecond})))
	s.create("dead", time.Hour)
	testcluster.Eventually(t, func() error {
		if list, err := s.client.List(t.Context(), metav1.ListOptions{}); err != nil || len(list.Items) > 0 {
			return errors.Join(err, errors.New("the lease is still there"))
		}
		return nil
	})
}

func TestCollectorUnderFaults(t *testing.T) {
	s := newSite(t)
	var offline atomic.Bool
	collector := s.collector(faultproxy.Before(s.config, func(r *http.Request) error {
		if offline.Load() || path.Base(r.URL.Path) == "a" {
			return errors.New("planted fault")
		}
		return nil
	}), 0, false)
	wantVerdict(t, s.gather(collector), reports.Inconclusive, "there were no leases")

	s.create("a", time.Hour)
	s.create("b", time.Hour)
	offline.Store(true)
	result := s.gather(collector)
	wantVerdict(t, expecting(t, result, "culled == 0"), reports.Inconclusive, "cannot list")
	wantExactly(t, result, figures{"lists{code=none,reason=}": 1, "lists{code=200,reason=}": 2})

	offline.Store(false)
	result = s.gather(collector)
	wantVerdict(t, result, reports.Inconclusive, "delete lease "+s.namespace+"/a")
	wantExactly(t, result, figures{"deletes{code=none,reason=}": 1, "deletes{code=200,reason=}": 1})
	s.wantLeft("a")
}

func TestCollectorCountsEach429(t *testing.T) {
	s := newSite(t)
	s.create("dead", time.Hour)
	proxy := faultproxy.New(t, s.config)
	proxy.Refuse(http.StatusTooManyRequests, 1)
	result := s.gather(s.collector(proxy.Config(), 0, false))
	wantVerdict(t, result, reports.Pass, "")
	wantExactly(t, result, figures{"culled": 1, "lists{code=429,reason=TooManyRequests}": 1})
}

func TestCollectorThatMayNotDeleteFails(t *testing.T) {
	s := newSite(t)
	s.create("dead", time.Hour)
	collector := s.collector(faultproxy.Before(s.config, func(r *http.Request) error {
		if r.Method == http.MethodDelete {
			r.Header.Set("Impersonate-User", "nobody")
		}
		return nil
	}), 0, false)
	wantVerdict(t, s.gather(collector), reports.Fail, "forbidden")
}
