package apiserver_test

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/measurements/apiserver"
	"github.com/plimsoll/plimsoll/reports"
)

func TestRealControlPlaneThroughARestart(t *testing.T) {
	t.Parallel()
	cluster := testcluster.New(t, clusters.Spec{Nodes: 1})
	namespace, config := testcluster.Namespace(t, cluster), cluster.Config()
	config.QPS = -1
	core := typedcorev1.NewForConfigOrDie(config)
	env, err := framework.NewEnv(config, framework.EnvOptions{Cluster: cluster})
	must(t, err)
	t.Cleanup(env.Close)

	// Nothing else asks for a PodTemplate by name, so the count is exact.
	get := func(times int) {
		for range times {
			if _, err := core.PodTemplates(namespace).Get(t.Context(), "none", metav1.GetOptions{}); err == nil {
				t.Fatal("found a template")
			}
		}
	}
	const gets = "calls{resource=podtemplates,scope=resource,subresource=,verb=GET}"
	get(3)
	responsiveness := apiserver.NewResponsiveness(apiserver.ResponsivenessConfig{SingleResourceThreshold: time.Minute})
	usage, scheduling := apiserver.NewUsage(apiserver.UsageConfig{}), apiserver.NewScheduling(apiserver.SchedulingConfig{})
	for _, m := range []framework.Measurement{responsiveness, usage, scheduling} {
		must(t, m.Start(t.Context(), env))
	}
	wantVerdict(t, gather(t, scheduling), reports.Inconclusive, "no attempt")

	get(7)
	_, err = core.Pods(namespace).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "pause"}}},
	}, metav1.CreateOptions{})
	must(t, err)
	testcluster.Eventually(t, func() error {
		if _, ok := gather(t, scheduling).Metric("scheduling.p99"); !ok {
			return errors.New("no pod was scheduled")
		}
		return nil
	})
	r := gather(t, responsiveness)
	wantVerdict(t, r, reports.Pass, "")
	wantBetween(t, r, gets, 7, 7)
	wantBetween(t, r, "servers_unseen", 0, 0)
	r = gather(t, usage)
	for _, component := range []clusters.Component{clusters.APIServer, clusters.ControllerManager, clusters.Scheduler} {
		wantBetween(t, r, fmt.Sprintf("memory.max{component=%s}", component), 10<<20, 10<<30)
	}
	wantBetween(t, r, "cpu.seconds{component=apiserver}", 0.01, math.Inf(1))

	components := cluster.(clusters.ComponentStopper)
	must(t, components.StopComponent(t.Context(), clusters.APIServer))
	wantVerdict(t, gather(t, responsiveness), reports.Inconclusive, "could not be read")
	must(t, components.StartComponent(t.Context(), clusters.APIServer))
	get(2)
	r = gather(t, responsiveness)
	wantVerdict(t, r, reports.Inconclusive, "restarted")
	wantBetween(t, r, gets, 9, 9)
	wantBetween(t, gather(t, usage), "restarts{component=apiserver}", 1, 1)
}
