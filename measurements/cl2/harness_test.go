package cl2

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
)

// call drives a Method by its name and YAML params, as a scenario does.
type call struct {
	t           *testing.T
	method      framework.Method
	params      string
	measurement *resulttest.Call
	// fake is nil on a real cluster.
	fake *frameworktest.Cluster
}

func methodNamed(name string) framework.Method {
	methods := Methods()
	return methods[slices.IndexFunc(methods, func(m framework.Method) bool { return m.Name == name })]
}

func fromYAML(params string) framework.ParamSource {
	return framework.ParamSource{Decode: func(config any) error { return userfile.Decode("params", []byte("{"+params+"}"), config) }}
}

func begin(t *testing.T, env *framework.Env, name, params string) *call {
	t.Helper()
	method := methodNamed(name)
	c := &call{t: t, method: method, params: params, measurement: resulttest.NewCall(t, method, fromYAML(params))}
	check(t, c.measurement.Start(t.Context(), env))
	return c
}

func (c *call) act(action, params string) error {
	return c.measurement.Act(c.t.Context(), action, fromYAML(params))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func beginOn(t *testing.T, fake *frameworktest.Cluster, name, params string) *call {
	t.Helper()
	c := begin(t, fake.Env(), name, params)
	c.fake = fake
	return c
}

// gives gathers, and checks the verdict, a part of its reason, and metrics by ID.
func (c *call) gives(verdict reports.Verdict, reason string, values map[string]float64) (r reports.Result) {
	c.t.Helper()
	if c.fake != nil {
		r = c.fake.Gather(c.measurement)
	} else {
		var err error
		r, err = c.measurement.Gather(c.t.Context())
		check(c.t, err)
	}
	if r.Verdict != verdict || !strings.Contains(r.Reason, reason) || r.Method != c.method.Name {
		c.t.Errorf("%s {%s} gave %s (%s), want %s (%s)", r.Method, c.params, r.Verdict, r.Reason, verdict, reason)
	}
	for id, want := range values {
		if m, ok := r.Metric(id); !ok || m.Value != want {
			c.t.Errorf("%s {%s}: %s is %v (present: %t), want %v", r.Method, c.params, id, m.Value, ok, want)
		}
	}
	for _, m := range r.Metrics {
		if _, declared := c.method.Metric(m.Name); !declared {
			c.t.Errorf("%s does not declare %s", r.Method, m.Name)
		}
	}
	return r
}

type values = map[string]float64

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}
