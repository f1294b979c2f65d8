package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
)

// burst is a measurement that sends requests, and counts those that are refused.
type burst struct {
	Requests int `json:"requests"`
	server   string
}

func (b *burst) Start(_ context.Context, env *framework.Env) error {
	b.server = env.Config().Host
	return nil
}

func (b *burst) Gather(context.Context) (result reports.Result, _ error) {
	refused := reports.Metric{Name: "refused", Unit: reports.Count, Better: reports.Lower}
	for i := range b.Requests {
		reply, err := http.Head(fmt.Sprint(b.server, "/work?n=", i))
		if err != nil {
			return result, err
		}
		if reply.Body.Close(); reply.StatusCode != http.StatusOK {
			refused.Value++
		}
	}
	result.Add(refused)
	limit, _ := reports.ParseExpectation("refused == 0")
	result.Expect(limit)
	return result, nil
}

// planted is a loopback server that passes for a cluster, and takes only so many requests of each burst.
type planted struct {
	*testing.T
	in func(string) string
}

func plant(t *testing.T, capacity func() int) planted {
	var room atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("n") == "0" {
			room.Store(int64(capacity()))
		}
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path == "/version":
			fmt.Fprint(w, `{"gitVersion": "v1.34.3"}`)
		case r.URL.Path == "/api/v1/namespaces/given-1":
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "given-1"}}`)
		case r.URL.Path == "/api/v1/namespaces/given-1/serviceaccounts":
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "ServiceAccountList", "metadata": {"resourceVersion": "1"}, "items": [{"metadata": {"name": "default"}}]}`)
		case r.URL.Path != "/work":
			w.WriteHeader(http.StatusForbidden)
		case room.Add(-1) < 0:
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	t.Cleanup(server.Close)
	return planted{t, folderWith(t, map[string]string{
		"k":      fmt.Sprintf("{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL),
		"s.yaml": "apiVersion: plimsoll/v1\nname: <b>burst\nnamespace: {prefix: given, enableExistingNamespaces: true}\nmeasurements: [{method: Burst, params: {requests: {{.Requests}} }}]",
	})}
}

func (p planted) search(ctx context.Context, code int, pattern string, args ...string) (found reports.Search) {
	p.Helper()
	var out bytes.Buffer
	method := framework.Define(framework.Method{Name: "Burst", Metrics: []framework.MetricInfo{{Name: "refused"}}}, func(b burst) *burst { return &b })
	args = append([]string{"search", p.in("s.yaml"), "--kubeconfig", p.in("k"), "--report-dir", p.in("out")}, args...)
	if got := Main(ctx, Options{Args: args, Stdout: &out, Stderr: &out, Methods: []framework.Method{method}}); got != code || !regexp.MustCompile("(?s)"+pattern).Match(out.Bytes()) {
		p.Fatalf("%q: want exit %d and %q, got exit %d and:\n%s", args[6:], code, pattern, got, &out)
	}
	if code != exitUsage {
		text, _ := os.ReadFile(p.in("out/search.json"))
		if err := json.Unmarshal(text, &found); err != nil {
			p.Fatal(err)
		}
	}
	return found
}

func TestSearchBracketsAPlantedCapacity(t *testing.T) { bracketPlantedCapacities(t, 5) }

func bracketPlantedCapacities(t *testing.T, searches uint64) {
	t.Parallel()
	for seed := range searches {
		random := rand.New(rand.NewPCG(seed, 1))
		capacity := float64(60 + random.IntN(100))
		p := plant(t, func() int { return int(capacity*(0.99+0.02*random.Float64()) + 0.5) })
		s := p.search(t.Context(), 0, `trial 1, Requests=10: pass.*PASS.*Requests passes at`, "--vary", "Requests=10..1000")
		if float64(*s.Passes) < 0.95*capacity || float64(*s.Fails) > 1.05*capacity || len(s.Trials) > 14 {
			t.Errorf("seed %d: %v is not bracketed by %d and %d, after %d trials", seed, capacity, *s.Passes, *s.Fails, len(s.Trials))
		}
	}
}

func TestSearchLeavesReportsThatGate(t *testing.T) {
	t.Parallel()
	base, worse := plant(t, func() int { return 20 }), plant(t, func() int { return 10 })
	s := base.search(t.Context(), 0, `Requests passes at 20 and fails at 21\.`, "--vary", "Requests=1..50")
	worse.search(t.Context(), 0, "passes at 10 ", "--vary", "Requests=1..50")
	for _, trial := range s.Trials {
		if r, err := store.Read(filepath.Join(base.in("out"), trial.Dir, store.FileName)); err != nil || r.Verdict != trial.Verdict || r.Run.Values["Requests"] != fmt.Sprint(trial.Value) {
			t.Errorf("the report of %+v: %v", trial, err)
		}
	}
	wantFile(t, base.in("out/report.html"), "&lt;b&gt;burst", "<b>refused</b>", "load line 20", "dot fail", "dot pass", "limit: refused = 0")
	const trialLink = `class="tight"><a href="./trial-2/report.html">`
	wantFile(t, base.in("out/report.html"), trialLink)
	for range 2 { // the second time, the page is there already
		wantOutput(t, 0, "", "report", base.in("out"), "--format", "html", "--output", base.in("out/again.html"))
	}
	wantFile(t, base.in("out/again.html"), trialLink, "limit: refused = 0")
	wantOutput(t, 0, "", "report", base.in("out"), "--format", "html", "--output", worse.in("out/elsewhere.html"))
	if page, err := os.ReadFile(worse.in("out/elsewhere.html")); err != nil || strings.Contains(string(page), "<a ") {
		t.Errorf("a page in the folder of another run has links, or: %v", err)
	}
	wantOutput(t, 1, "load_line of Requests regressed from 20 to 10", "compare", base.in("out"), worse.in("out"))
	wantOutput(t, 0, "improved", "compare", worse.in("out"), base.in("out"))
	wantOutput(t, 0, "load_line", "trend", base.in("out"))
	base.search(t.Context(), 2, "holds a report already", "--vary", "Requests=1..50")
}

func TestSearchAtTheEndsOfItsRange(t *testing.T) {
	t.Parallel()
	five := func() int { return 5 }
	if s := plant(t, five).search(t.Context(), 1, "the lowest load fails, at Requests=6: .*refused", "--vary", "Requests=6..9"); s.Passes != nil || *s.Fails != 6 {
		t.Errorf("got %+v", s)
	}
	if s := plant(t, five).search(t.Context(), 0, "the top of the range", "--vary", "Requests=1..5"); *s.Passes != 5 || s.Fails != nil {
		t.Errorf("got %+v", s)
	}
}

func TestAnInterruptedSearchSaysWhatIsKnown(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var trials atomic.Int64
	p := plant(t, func() int {
		if trials.Add(1) == 3 {
			interrupt()
		}
		return 20
	})
	if s := p.search(ctx, 3, "INCONCLUSIVE.*passes at 13, which is a lower bound.*cut short", "--vary", "Requests=1..99"); len(s.Trials) != 3 || s.Fails != nil {
		t.Errorf("got %+v", s)
	}
}

func TestSearchRefusesBadInputBeforeATrial(t *testing.T) {
	t.Parallel()
	p := plant(t, func() int { t.Error("there was a trial"); return 0 })
	for want, args := range map[string][]string{
		"needs one --vary":                {},
		"write NAME=LOW..HIGH":            {"--vary", "Requests=1.5..9"},
		"LOW must be below HIGH":          {"--vary", "Requests=9..1"},
		"Request has no effect.*Requests": {"--vary", "Request=1..9", "--set", "Requests=1"},
		"both set and varied":             {"--vary", "Requests=1..9", "--set", "Requests=1"},
		"write a percentage":              {"--vary", "Requests=1..9", "--precision", "5"},
		"--confirm must be":               {"--vary", "Requests=1..9", "--confirm", "0"},
		"must start clean":                {"--vary", "Requests=1..9", "--keep"},
		"made for each trial":             {"--vary", "Nodes=1..9", "--set", "Requests=1"},
	} {
		p.search(t.Context(), 2, want, args...)
	}
	if _, err := os.Stat(p.in("out")); err == nil {
		t.Error("there is a report folder")
	}
}

func TestSearchFindsHowManyPodsARealClusterStarts(t *testing.T) {
	t.Parallel()
	kubeconfig, err := testcluster.New(t, clusters.Spec{Nodes: 1, PodsPerNode: 3}).Kubeconfig()
	if err != nil {
		t.Fatal(err)
	}
	in := folderWith(t, map[string]string{"k": string(kubeconfig)})
	wantOutput(t, 0, `Pods passes at 3 and fails at 4\.`, "search", "load-line", "--vary", "Pods=3..4", "--confirm", "1",
		"--set", "StartupLimit=10s", "--set", "Timeout=10s", "--kubeconfig", in("k"), "--report-dir", in("out"))
}
