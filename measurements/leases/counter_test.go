package leases_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/measurements/leases"
	"github.com/plimsoll/plimsoll/reports"
)

func started(t *testing.T, config leases.Config, names ...string) (*frameworktest.Cluster, *leases.Counter) {
	t.Helper()
	cluster, counter := frameworktest.New(t), leases.New(config)
	renew(cluster, names...)
	cluster.Start(counter)
	return cluster, counter
}

func renew(cluster *frameworktest.Cluster, names ...string) {
	for _, name := range names {
		cluster.Apply(held(name, name, cluster.Now()))
	}
}

func TestValidity(t *testing.T) {
	now := frameworktest.New(t).Now()
	ago := func(seconds int) *metav1.MicroTime {
		return ptr.To(metav1.NewMicroTime(now.Add(-time.Duration(seconds) * time.Second)))
	}
	type spec = coordinationv1.LeaseSpec
	holder, thirty := ptr.To("a"), ptr.To(int32(30))
	for name, tc := range map[string]struct {
		spec   spec
		maxAge time.Duration
		want   string
	}{
		"renewed 29s ago":                  {spec{HolderIdentity: holder, LeaseDurationSeconds: thirty, RenewTime: ago(29)}, 0, "valid"},
		"renewed 30s ago":                  {spec{HolderIdentity: holder, LeaseDurationSeconds: thirty, RenewTime: ago(30)}, 0, "expired"},
		"only acquired, 5s ago":            {spec{HolderIdentity: holder, LeaseDurationSeconds: thirty, AcquireTime: ago(5)}, 0, "valid"},
		"acquired 5s ago, renewed 60s ago": {spec{HolderIdentity: holder, LeaseDurationSeconds: thirty, AcquireTime: ago(5), RenewTime: ago(60)}, 0, "expired"},
		"renewed now, no duration":         {spec{HolderIdentity: holder, RenewTime: ago(0)}, 0, "malformed"},
		"no timestamp":                     {spec{HolderIdentity: holder, LeaseDurationSeconds: thirty}, 0, "malformed"},
		"released":                         {spec{HolderIdentity: ptr.To(""), LeaseDurationSeconds: ptr.To(int32(1)), RenewTime: ago(0)}, 0, "released"},
		"empty":                            {spec{}, 0, "released"},
		"dead API server":                  {spec{HolderIdentity: holder, LeaseDurationSeconds: ptr.To(int32(3600)), RenewTime: ago(60)}, 0, "valid"},
		"dead API server, maxRenewalAge":   {spec{HolderIdentity: holder, LeaseDurationSeconds: ptr.To(int32(3600)), RenewTime: ago(60)}, time.Minute, "expired"},
		"renewed in the year 9999":         {spec{HolderIdentity: holder, LeaseDurationSeconds: thirty, RenewTime: ptr.To(metav1.NewMicroTime(now.AddDate(7969, 0, 0)))}, 0, "valid"},
		"renewed in the year 1000":         {spec{HolderIdentity: holder, LeaseDurationSeconds: thirty, RenewTime: ptr.To(metav1.NewMicroTime(now.AddDate(-1030, 0, 0)))}, 0, "expired"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, counter := started(t, leases.Config{MaxRenewalAge: tc.maxAge})
			cluster.Apply(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "a"}, Spec: tc.spec})
			want := figures{"valid": 0, "expired": 0, "released": 0, "malformed": 0}
			want[tc.want] = 1
			wantExactly(t, cluster.Gather(counter), want)
		})
	}
}

func TestTrueZeroIsZero(t *testing.T) {
	cluster, counter := started(t, leases.Config{}, "a", "b", "c")
	cluster.Advance(time.Minute)
	result := cluster.Gather(counter)
	wantExactly(t, result, figures{"valid": 0, "expired": 3, "effective": 1, "valid.min": 0, "valid.max": 3, "expirations": 3})
	wantAtLeast(t, result, "expired_age.max", 30)
	wantAtLeast(t, result, "renewal_gap.max", 60)
	if len(result.Violations) != 3 || result.Violations[0].Object != "ns/a" || result.Violations[0].Healed {
		t.Errorf("violations are %+v", result.Violations)
	}
}

func TestExpiryIsSeenWhenItHappens(t *testing.T) {
	var seen []int
	cluster, _ := started(t, leases.Config{OnChange: func(c leases.Counts) { seen = append(seen, c.Valid) }}, "a")
	cluster.Advance(1500 * time.Millisecond)
	renew(cluster, "b")
	cluster.Advance(30*time.Second - time.Microsecond)
	if want := []int{1, 2, 1}; !slices.Equal(seen, want) {
		t.Fatalf("just before the second expiry the counts were %v, want %v", seen, want)
	}
	cluster.Advance(time.Microsecond)
	if want := []int{1, 2, 1, 0}; !slices.Equal(seen, want) {
		t.Fatalf("at the second expiry the counts were %v, want %v", seen, want)
	}
}

func TestLapseThatHealed(t *testing.T) {
	cluster, counter := started(t, leases.Config{}, "a", "b")
	cluster.Advance(20 * time.Second)
	renew(cluster, "b")
	cluster.Advance(14 * time.Second)
	renew(cluster, "a")
	result := cluster.Gather(counter)
	wantExactly(t, result, figures{
		"valid": 2, "valid.min": 1, "expirations": 1, "holder_changes": 0,
		"leaderless.max": 4, "expired_age.max": 4, "renewal_gap.max": 34, "skew.max": 0,
	})
	if got, want := result.Series[0].Points, [][2]float64{{0, 2}, {30, 1}, {34, 2}}; !slices.Equal(got, want) {
		t.Errorf("the series is %v, want %v", got, want)
	}
}

func TestHolders(t *testing.T) {
	// Each letter is that holder's write, a second after the last. "-" is a release and "x" a deletion.
	for writes, want := range map[string]figures{
		"AA":   {"holder_changes": 0, "leaderless.max": 0},
		"AB":   {"holder_changes": 1, "leaderless.max": 0},
		"A-B":  {"holder_changes": 1, "leaderless.max": 1},
		"A--A": {"holder_changes": 0, "leaderless.max": 2},
		"-A":   {"holder_changes": 0, "leaderless.max": 1},
		"AxB":  {"holder_changes": 1, "leaderless.max": 1},
		"A-xB": {"holder_changes": 1, "leaderless.max": 2},
		"ABA":  {"holder_changes": 2, "leaderless.max": 0},
	} {
		t.Run(writes, func(t *testing.T) {
			cluster, counter := started(t, leases.Config{Namespace: "ns", Name: "leader"})
			for _, write := range strings.Split(writes, "") {
				cluster.Advance(time.Second)
				lease := held("leader", strings.Trim(write, "-"), cluster.Now())
				if write == "x" {
					cluster.Delete(lease)
				} else {
					cluster.Apply(lease)
				}
			}
			wantExactly(t, cluster.Gather(counter), want)
		})
	}
}

func TestLeaderThatNeverReturnsCannotPass(t *testing.T) {
	cluster, counter := started(t, leases.Config{Namespace: "ns", Name: "leader"}, "leader")
	cluster.Advance(32 * time.Second)
	wantVerdict(t, expecting(t, cluster.Gather(counter), "leaderless.max < 10s"), reports.Inconclusive, "2s or more")
	cluster.Advance(10 * time.Second)
	wantVerdict(t, expecting(t, cluster.Gather(counter), "leaderless.max < 10s"), reports.Fail, "12s or more")
}

func TestVerdicts(t *testing.T) {
	for name, tc := range map[string]struct {
		config  leases.Config
		leases  []string
		verdict reports.Verdict
		reason  string
	}{
		"no count":              {leases.Config{}, []string{"a"}, reports.Pass, ""},
		"nothing selected":      {leases.Config{LabelSelector: "app=typo"}, []string{"a"}, reports.Inconclusive, "there were no leases (app=typo)"},
		"zero asked for":        {leases.Config{Count: leases.Exactly(0)}, nil, reports.Pass, ""},
		"name never seen":       {leases.Config{Namespace: "ns", Name: "b", Count: leases.Exactly(0)}, []string{"a"}, reports.Inconclusive, "ns/b was never seen"},
		"count met":             {leases.Config{Count: leases.Exactly(2)}, []string{"a", "b"}, reports.Pass, ""},
		"count met by expiry":   {leases.Config{Count: leases.Exactly(0)}, []string{"a"}, reports.Pass, ""},
		"count missed":          {leases.Config{Count: leases.Exactly(3), Timeout: time.Second}, []string{"a", "b"}, reports.Fail, "valid == 3, found 2"},
		"workload never exists": {leases.Config{Namespace: "ns", Count: readyReplicasOf(t, "Deployment", "web")}, nil, reports.Fail, "Deployment ns/web does not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, counter := started(t, tc.config, tc.leases...)
			wantVerdict(t, cluster.Gather(counter), tc.verdict, tc.reason)
		})
	}
}

func TestCountFollowsAWorkload(t *testing.T) {
	for name, tc := range map[string]struct {
		status  appsv1.DeploymentStatus
		leases  []string
		verdict reports.Verdict
		reason  string
	}{
		"equal":        {appsv1.DeploymentStatus{ObservedGeneration: 2, ReadyReplicas: 2}, []string{"a", "b"}, reports.Pass, ""},
		"one short":    {appsv1.DeploymentStatus{ObservedGeneration: 2, ReadyReplicas: 2}, []string{"a"}, reports.Fail, "each ready replica of Deployment ns/web"},
		"stale status": {appsv1.DeploymentStatus{ObservedGeneration: 1, ReadyReplicas: 2}, []string{"a", "b"}, reports.Fail, "older than its spec"},
		"not started":  {appsv1.DeploymentStatus{ObservedGeneration: 2}, nil, reports.Fail, "no ready replica"},
	} {
		t.Run(name, func(t *testing.T) {
			count := readyReplicasOf(t, "Deployment", "web")
			cluster, counter := started(t, leases.Config{Namespace: "ns", Count: count, Timeout: time.Second}, tc.leases...)
			cluster.Apply(&appsv1.Deployment{
				ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "web", Generation: 2},
				Spec:       appsv1.DeploymentSpec{Replicas: ptr.To(int32(2))}, Status: tc.status,
			})
			wantVerdict(t, cluster.Gather(counter), tc.verdict, tc.reason)
		})
	}
}

// readyReplicasOf is the count that a scenario gives by naming a workload.
func readyReplicasOf(t *testing.T, kind, name string) *leases.Count {
	t.Helper()
	var count leases.Count
	must(t, count.UnmarshalJSON(fmt.Appendf(nil, `{"kind": %q, "name": %q}`, kind, name)))
	return &count
}

func TestGatherParams(t *testing.T) {
	cluster, _ := started(t, leases.Config{Namespace: "ns"}, "a")
	counter := resulttest.NewCall(t, leases.Methods()[0], leases.Config{Namespace: "ns", Count: leases.Exactly(9)})
	cluster.Start(counter)
	result, err := counter.GatherWith(t.Context(), leases.Config{Namespace: "ns", Count: leases.Exactly(1)})
	must(t, err)
	wantVerdict(t, result, reports.Pass, "")
	if _, err := counter.GatherWith(t.Context(), leases.Config{Namespace: "other"}); err == nil {
		t.Error("the namespace changed at gather with no error")
	}
}

func TestEveryMetricIsDeclared(t *testing.T) {
	cluster, counter := started(t, leases.Config{}, "a")
	cluster.Advance(time.Second)
	renew(cluster, "a")
	for _, m := range cluster.Gather(counter).Metrics {
		if info, ok := leases.Methods()[0].Metric(m.Name); !ok || info.Unit != m.Unit {
			t.Errorf("%s, in %s, is not declared", m.Name, m.Unit)
		}
	}
}

func TestBadConfig(t *testing.T) {
	for want, config := range map[string]interface{ Validate() error }{
		"name needs namespace":      leases.Config{Name: "a"},
		"not both":                  leases.Config{Namespace: "ns", Name: "a", LabelSelector: "a=b"},
		"labelSelector:":            leases.Config{LabelSelector: "a in"},
		"count must not be":         leases.Config{Count: leases.Exactly(-1)},
		"needs kind and name":       leases.Config{Count: readyReplicasOf(t, "", "web")},
		"labelSelector is required": leases.CollectorConfig{Namespace: "ns"},
		"must ask for a label":      leases.CollectorConfig{LabelSelector: "app!=web,!keep"},
		"grace is -1ns":             leases.CollectorConfig{LabelSelector: "app", Grace: -1},
	} {
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", config, err, want)
		}
	}
}

func TestCountAsJSON(t *testing.T) {
	for input, want := range map[string]string{
		`3`: `3`, `"3"`: `3`, `{"name":"web","kind":"Deployment"}`: `{"kind":"Deployment","name":"web"}`,
		`2.5`: "", `"many"`: "", `[3]`: "", `{"knd":"Deployment"}`: "",
	} {
		var count leases.Count
		if err := json.Unmarshal([]byte(input), &count); (err != nil) != (want == "") {
			t.Errorf("%s: error %v", input, err)
		} else if got, _ := json.Marshal(&count); err == nil && string(got) != want {
			t.Errorf("%s came back as %s, want %s", input, got, want)
		}
	}
}

func TestOnlyAZeroExpectationPassesAnEmptySelection(t *testing.T) {
	cluster, counter := started(t, leases.Config{LabelSelector: "app=typo"}, "a")
	result := cluster.Gather(counter)
	wantVerdict(t, expecting(t, result, "valid <= 1"), reports.Inconclusive, "there were no leases")
	wantVerdict(t, expecting(t, result, "valid >= 1"), reports.Fail, "found 0")
	wantVerdict(t, expecting(t, result, "valid == 0"), reports.Pass, "")

	cluster, counter = started(t, leases.Config{LabelSelector: "app=typo", Count: leases.Exactly(1)}, "a")
	wantVerdict(t, expecting(t, cluster.Gather(counter), "valid >= 0"), reports.Inconclusive, "there were no leases")
	// A mere ceiling leaves the count in force.
	wantVerdict(t, expecting(t, cluster.Gather(counter), "valid <= 1"), reports.Fail, "valid == 1, found 0")
}

func TestAClosedCounterSeesNoMore(t *testing.T) {
	var last leases.Counts
	cluster, counter := started(t, leases.Config{OnChange: func(n leases.Counts) { last = n }}, "a")
	counter.Close()
	cluster.Apply(held("b", "b", cluster.Now()))
	if last.Valid != 1 {
		t.Errorf("%d are valid, want 1", last.Valid)
	}
}

func TestAClosedCollectorMakesNoMorePasses(t *testing.T) {
	cluster, collector := frameworktest.New(t), leases.NewCollector(leases.CollectorConfig{LabelSelector: "app=server"})
	cluster.Start(collector)
	collector.Close()
	cluster.Advance(time.Hour)
	// The fake cluster answers no list. One was sent at the start, and one is at the gather.
	wantExactly(t, cluster.Gather(collector), figures{"lists{code=none,reason=}": 2})
}
