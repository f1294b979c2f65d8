package leases_test

import (
	"math"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/reports"
)

// held returns a lease of 30 seconds in the namespace "ns".
func held(name, holder string, renewed time.Time) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: map[string]string{"app": "server"}},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &holder, LeaseDurationSeconds: ptr.To(int32(30)), RenewTime: ptr.To(metav1.NewMicroTime(renewed)),
		},
	}
}

type figures map[string]float64

// wantExactly checks metrics that must have no range.
func wantExactly(t *testing.T, r reports.Result, want figures) {
	t.Helper()
	for id, value := range want {
		wantRange(t, r, id, value, value)
	}
}

func wantRange(t *testing.T, r reports.Result, id string, low, high float64) {
	t.Helper()
	m := metric(t, r, id)
	if gotLow, gotHigh := m.Bounds(); gotLow != low || gotHigh != high {
		t.Errorf("%s is %v to %v, want %v to %v", id, gotLow, gotHigh, low, high)
	}
}

func wantAtLeast(t *testing.T, r reports.Result, id string, low float64) {
	t.Helper()
	wantRange(t, r, id, low, math.Inf(1))
}

func metric(t *testing.T, r reports.Result, id string) reports.Metric {
	t.Helper()
	m, ok := r.Metric(id)
	if !ok {
		t.Fatalf("no metric %s in a result that is %s: %s", id, r.Verdict, r.Reason)
	}
	return m
}

func wantVerdict(t *testing.T, r reports.Result, verdict reports.Verdict, reason string) {
	t.Helper()
	if r.Verdict != verdict || !strings.Contains(r.Reason, reason) {
		t.Errorf("got %s (%s), want %s (%s)", r.Verdict, r.Reason, verdict, reason)
	}
}

func expecting(t *testing.T, r reports.Result, line string) reports.Result {
	t.Helper()
	expectation, err := reports.ParseExpectation(line)
	must(t, err)
	r.Expect(expectation)
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
