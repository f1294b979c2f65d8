package cl2

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
)

// call drives a Method by its name and YAML params, as a scenario does.
type call struct {
	t           *testing.T
	method      framework.Method
	params      string
	measurement framework.Measurement
	// fake is nil on a real cluster.
	fake *frameworktest.Cluster
}

func configFor(name, params string) (framework.Method, any, error) {
	methods := Methods()
	method := methods[slices.IndexFunc(methods, func(m framework.Method) bool { return m.Name == name })]
	config := method.NewConfig()
	err := userfile.Decode("params", []byte("{"+params+"}"), config)
	if checked, ok := config.(interface{ Validate() error }); ok && err == nil {
		err = checked.Validate()
	}
	return method, config, err
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func begin(t *testing.T, env *framework.Env, name, params string) *call {
	t.Helper()
	method, config, err := configFor(name, params)
	check(t, err)
	c := &call{t: t, method: method, params: params, measurement: method.New(config)}
	check(t, c.measurement.Start(t.Context(), env))
	return c
}

func beginOn(t *testing.T, fake *frameworktest.Cluster, name, params string) *call {
	t.Helper()
	c := begin(t, fake.Env(), name, params)
	c.fake = fake
	return c
}

func (c *call) act(action, params string) error {
	c.t.Helper()
	_, config, err := configFor(c.method.Name, params)
	check(c.t, err)
	return c.method.Act(c.t.Context(), c.measurement, action, config)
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
