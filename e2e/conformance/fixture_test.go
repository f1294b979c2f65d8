package conformance

import (
	"flag"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, asCaller) {
		actAsCaller()
	}
	_ = flag.Set("test.parallel", "16") // the tests mostly wait
	testcluster.Main(m)
}

// fixtures has a method for each built-in one, named as that is, which returns its fixture.
type fixtures struct{}

// fixture is a small case of a method. No controller runs, so its functions write every object and status themselves.
type fixture struct {
	// params is YAML, in which $NS stands for the world's namespace.
	params string
	expect []string
	// before runs before the start, and healthy after it. Together they earn a pass.
	before, healthy func(*world)
	// breach, after those, earns a failure. It leaves every object as it found it, unless it lasts.
	// A method that watches objects must have one.
	breach func(*world)
	lasts  bool
	// contends names what the fixture shares with others, such as kube-system. On a real server they are breached together.
	contends string

	// asks marks a method that makes requests of its own, and so needs a real API server.
	asks bool
	// options adds to the environment of such a method.
	options func(*world, *framework.EnvOptions)
	// action is performed after the start.
	action string
	// selfFed marks a method whose own readings are its samples, and offline one that needs no cluster.
	selfFed, offline bool
	// elsewhere marks one that reads something other than the API server, and unrecorded one whose params are not recorded.
	elsewhere, unrecorded bool
	// atBest is the healthy verdict of a method that cannot pass on simulated nodes.
	atBest reports.Verdict
}

// subject is a method with its fixture.
type subject struct {
	fixture
	method framework.Method
}

func subjects(t *testing.T) (all []subject) {
	for _, method := range scenarios.Methods() {
		if method.Skip != "" {
			continue
		}
		build := reflect.ValueOf(fixtures{}).MethodByName(method.Name)
		if !build.IsValid() {
			t.Errorf("%s has no fixture: add the method fixtures.%[1]s to this package", method.Name)
			continue
		}
		all = append(all, subject{build.Call(nil)[0].Interface().(fixture), method})
	}
	return all
}

func (s subject) spec(w *world) engine.Spec {
	text := "{" + strings.ReplaceAll(s.params, "$NS", w.namespace) + "}"
	decode := func(config any) error { return userfile.Decode("params", []byte(text), config) }
	params, err := s.method.Bind(framework.ParamSource{Decode: decode})
	w.must(err)
	spec := engine.Spec{Method: s.method, Identifier: s.method.Name, Params: params}
	for _, line := range s.expect {
		e, err := reports.ParseExpectation(line)
		w.must(err)
		spec.Expect = append(spec.Expect, e)
	}
	return spec
}

func (s subject) healthyVerdict() reports.Verdict {
	if s.atBest != "" {
		return s.atBest
	}
	return reports.Pass
}
