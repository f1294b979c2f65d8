//go:build unix

package runner_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll/plimsoll/reports"
)

const plainGoose = "{apiVersion: $P.example.com/v1, kind: Goose, metadata: {name: x}}"

// requestTimes notes when the run first sent each kind of request, as "METHOD last-part-of-path".
type requestTimes struct {
	http.RoundTripper
	first *sync.Map
}

func (r requestTimes) RoundTrip(request *http.Request) (*http.Response, error) {
	r.first.LoadOrStore(request.Method+" "+filepath.Base(request.URL.Path), time.Now())
	return r.RoundTripper.RoundTrip(request)
}

func (b *bench) timeRequests() *sync.Map {
	first, config := &sync.Map{}, b.cluster.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return requestTimes{next, first} })
	b.options.Cluster = reached{b.cluster, config}
	return first
}

// freshUntil is when the API server stops sleeping in the creates of geese.
func (b *bench) freshUntil() (until time.Time) {
	definition := b.get(definitionsPath, "", "geese.$P.example.com")
	conditions, _, _ := unstructured.NestedSlice(definition.Object, "status", "conditions")
	for _, entry := range conditions {
		if condition := entry.(map[string]any); condition["type"] == "Established" {
			b.must(until.UnmarshalText([]byte(condition["lastTransitionTime"].(string))))
		}
	}
	return until.Add(2 * time.Second)
}

func TestNothingIsCreatedWhileItsDefinitionIsFresh(t *testing.T) {
	t.Parallel()
	const install, mark = "- apply: {path: geese.yaml}\n", "[sh, -c, 'date +%s > begun.tmp; mv begun.tmp begun; exec sleep $0', "
	const command = "- exec: {command: " + mark + "'0']}\n"
	const awaitMark = "- exec: {command: 'until [ -e begun ]; do sleep 0.05; done'}\n"
	for name, c := range map[string]struct {
		// With no setup, the definition is installed just before the run.
		setup, steps string
	}{
		"by a phase":                           {install, phase("1", "goose", "goose.yaml", "")},
		"by a phase, of another's":             {"", phase("1", "goose", "goose.yaml", "")},
		"by apply, in the same step":           {"- sleep: 1ms\n", "- apply: {path: both.yaml}\n"},
		"by a setup command, beside a process": {"- process: {name: p, command: [sleep, 600]}\n" + install + command, "- sleep: 1ms\n"},
		"by a command":                         {install, command},
		"by a process, of another's":           {"", "- process: {name: p, command: " + mark + "'600']}\n" + awaitMark},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			sent := b.timeRequests()
			b.write("geese.yaml", geese)
			b.write("goose.yaml", plainGoose)
			b.write("both.yaml", geese+"---\n"+plainGoose)
			if c.setup == "" {
				b.create(definitionsPath, "", geese)
				c.setup = "- sleep: 1ms\n"
			}
			var freshUntil time.Time
			b.run(head+"setup:\n"+c.setup+"steps:\n"+c.steps+b.probe(func() { freshUntil = b.freshUntil() }), reports.Pass)

			begun, created := sent.Load("POST geese")
			if !created {
				text, err := os.ReadFile(filepath.Join(b.dir, "begun"))
				b.must(err)
				seconds, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
				b.must(err)
				begun = time.Unix(seconds, 0)
			}
			if early := freshUntil.Sub(begun.(time.Time)); early > 0 {
				t.Errorf("it began %s too early", early)
			}
		})
	}
}

func TestAFreshDefinitionIsNotWaitedForInVain(t *testing.T) {
	b := newBench(t)
	sent := b.timeRequests()
	b.write("geese.yaml", geese)
	b.run(head+`setup:
- apply: {path: geese.yaml}
- exec: {command: "true"}
steps:
- apply: {path: cm.yaml, values: {}}
`+b.probe(func() {
		if _, looked := sent.Load("GET customresourcedefinitions"); looked {
			t.Error("the run looked for fresh definitions")
		}
	}), reports.Pass)
}

// Under another plural, a kind that is remembered from the first definition gives 404 every time, and not only for a moment.
func TestAKindThatIsDefinedAgainIsLookedUpAgain(t *testing.T) {
	b := newBench(t)
	b.write("geese.yaml", geese)
	b.write("gooses.yaml", strings.ReplaceAll(geese, "geese", "gooses"))
	b.write("goose.yaml", plainGoose)
	const watch = "- requests: {duration: 1ms, watchers: [{apiVersion: $P.example.com/v1, kind: Goose, count: 1}]}\n"
	b.run(head+`steps:
- apply: {path: geese.yaml}
- delete: {path: geese.yaml, wait: true}
- apply: {path: gooses.yaml}
`+watch+`- delete: {path: gooses.yaml, wait: true}
`+b.probe(func() { b.create(definitionsPath, "", geese) })+"- apply: {path: goose.yaml}\n", reports.Pass)
}
