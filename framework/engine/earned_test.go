package engine_test

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/reports"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// standing gathers, and waits for the result that stands.
func standing(ctx context.Context, r engine.Request) reports.Result {
	response := engine.Gather(ctx, nil, r)[0]
	if response.Pending != nil {
		return response.Pending.Resolve(ctx)
	}
	return response.Result
}

func TestALimitOnAHistoryNeedsAWindow(t *testing.T) {
	for line, want := range map[string]reports.Verdict{
		"now <= 5": reports.Pass,
		"max >= 1": reports.Pass, // no longer window could break it
		"max <= 0": reports.Fail,
		"max <= 5": reports.Inconclusive,
		"min >= 1": reports.Inconclusive,
	} {
		t.Run(line, func(t *testing.T) {
			g, c := NewWithT(t), frameworktest.New(t)
			c.Apply(object("a"))
			replay := record(t, c.Env())
			r := request(t, c, censusConfig{})
			r.JustStarted, r.Expect = true, expectation(t, line)
			result := standing(t.Context(), r)
			g.Expect(result.Verdict).To(Equal(want), result.Reason)
			g.Expect(replay(result).Verdict).To(Equal(want))
		})
	}
}

func TestALimitInTheParamsNeedsAWindowWhichAWaitGives(t *testing.T) {
	g, c := NewWithT(t), frameworktest.New(t)
	c.Apply(object("a"))
	gather := func(config censusConfig) (result reports.Result) {
		r := request(t, c, config)
		r.JustStarted = true
		c.Run(func(ctx context.Context) { result = standing(ctx, r) })
		return result
	}
	g.Expect(gather(censusConfig{Most: 5, WaitFor: 1, Timeout: time.Minute})).To(And(
		HaveField("Verdict", reports.Inconclusive),
		HaveField("Reason", HavePrefix("expected max <= 5, but the measurement was gathered as soon as it had started"))))

	waited := gather(censusConfig{Most: 5, WaitFor: 2, Timeout: time.Minute})
	g.Expect(waited.Checks).To(ContainElement(And(HaveField("Expect", "max <= 5"), HaveField("Verdict", reports.Pass))))
}

func TestAZeroOrACeilingNeedsARealSelection(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	existing := testcluster.Namespace(t, cluster)
	for name, tc := range map[string]struct {
		config censusConfig
		expect string
		want   reports.Verdict
		reason string
	}{
		"none, of a selector that never matched": {
			censusConfig{Namespace: existing, LabelSelector: "app=wbe"}, "now == 0", reports.Pass, ""},
		"a ceiling on a selector that never matched": {
			censusConfig{Namespace: existing, LabelSelector: "app=wbe"}, "now <= 1", reports.Inconclusive,
			"expected now <= 1, but no ConfigMap ever matched app=wbe"},
		"no changes, of a selector that never matched": {
			censusConfig{Namespace: existing, LabelSelector: "app=wbe"}, "changes == 0", reports.Inconclusive,
			"expected changes == 0, but no ConfigMap ever matched app=wbe"},
		"none, in a namespace that does not exist": {
			censusConfig{Namespace: existing + "x"}, "now == 0", reports.Inconclusive,
			"expected now == 0, but no namespace " + existing + "x was found"},
		"a floor, in a namespace that does not exist": {
			censusConfig{Namespace: existing + "x"}, "now >= 1", reports.Fail, "expected now >= 1, found 0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			env, err := framework.NewEnv(cluster.Config(), framework.EnvOptions{})
			g.Expect(err).NotTo(HaveOccurred())
			defer env.Close()
			replay := record(t, env)
			r := start(t, env, censusMethod(), framework.FromConfig(tc.config))
			r.Expect = expectation(t, tc.expect)
			result := standing(t.Context(), r)
			judged := And(HaveField("Verdict", tc.want), HaveField("Reason", tc.reason))
			g.Expect(result).To(judged)
			g.Expect(replay(result)).To(judged)

			// A Go matcher puts its expectation on the metrics afterwards.
			g.Expect(r.Expect[0].Check(result.Metrics).Verdict).To(Equal(tc.want))
		})
	}
}

func TestANamespaceThatCameAndWentWasReal(t *testing.T) {
	t.Parallel()
	g, config := NewWithT(t), testcluster.Shared(t).Config()
	env, err := framework.NewEnv(config, framework.EnvOptions{})
	g.Expect(err).NotTo(HaveOccurred())
	defer env.Close()
	name := "brief-" + strings.ToLower(rand.Text())
	replay := record(t, env)
	// The selector leaves out the ConfigMap that every namespace gets.
	r := start(t, env, censusMethod(), framework.FromConfig(censusConfig{Namespace: name, LabelSelector: "app=web"}))
	r.Expect = expectation(t, "now == 0")

	client, namespace := testobjects.NewClient(t, config), &corev1.Namespace{ObjectMeta: testobjects.Meta("", name)}
	client.Create(namespace)
	client.Delete(namespace)
	testcluster.Eventually(t, func() error {
		if len(client.List(namespace, corev1.LabelMetadataName+"="+name)) > 0 {
			return errors.New("the namespace is still there")
		}
		return nil
	})
	result := standing(t.Context(), r)
	g.Expect(result.Verdict).To(Equal(reports.Pass), result.Reason)
	g.Expect(replay(result).Verdict).To(Equal(reports.Pass))
}
