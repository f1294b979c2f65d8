package expect_test

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/replicas"
	"github.com/plimsoll/plimsoll/reports"
)

var update = flag.Bool("update", false, "write the golden failure messages anew")

// varying matches what Gomega adds that differs between runs: times and addresses.
var varying = regexp.MustCompile(` after \d+\.\d{3}s| \| 0x[0-9a-f]+`)

// framing matches what an older Gomega puts around a matcher's error.
var framing = regexp.MustCompile(`The matcher passed to \w+ returned the following error:\s+<expect.unknownError>: \n((?:    .*\n)+)`)

// unframed gives a message the form that it has in the newest Gomega.
func unframed(message string) string {
	return framing.ReplaceAllStringFunc(message, func(framed string) string {
		return regexp.MustCompile(`(?m)^    `).ReplaceAllString(framing.ReplaceAllString(framed, "$1"), "")
	})
}

// failureOf returns what the assertions would have failed a test with, or "".
func failureOf(assert func(g Gomega)) string {
	var messages []string
	assert(NewGomega(func(message string, _ ...int) { messages = append(messages, message) }))
	return strings.Join(messages, "\n\n")
}

// shop is a fake cluster with a complete Deployment of three pods.
type shop struct {
	*frameworktest.Cluster
	t          *testing.T
	k          *expect.Cluster
	web        *expect.Workload
	deployment *appsv1.Deployment
	pods       []*corev1.Pod
}

func newShop(t *testing.T) *shop {
	s := &shop{Cluster: frameworktest.New(t), t: t, deployment: objects.Complete(objects.Deployment("shop", "web", 3))}
	set, pods := objects.Revision(s.deployment, "a")
	s.Apply(s.deployment, set, pods[0], pods[1], pods[2])
	s.pods, s.k = pods, expect.OnEnv(t, s.Env())
	s.web = s.k.Deployment("shop", "web")
	NewWithT(t).Expect(s.web).To(expect.MeetReplicaExpectations())
	return s
}

func (s *shop) crash() {
	s.Advance(time.Second)
	s.pods[2].Status.Conditions = nil
	s.pods[2].Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 3, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}}
	s.Apply(s.pods[2])
	s.Advance(2 * time.Second)
}

// dip returns the result of a measurement that saw a pod go away for a moment, or could have.
func (s *shop) dip(unseen bool) reports.Result {
	started := s.k.Start(replicas.New(replicas.Config{Kind: "Deployment", Namespace: "shop", Name: "web", MinReady: 3})).As("upgrade")
	if unseen {
		s.Disconnect()
	}
	s.Delete(s.pods[0])
	s.Advance(3 * time.Millisecond)
	if s.Apply(s.pods[0]); unseen {
		s.Relist()
	}
	result, err := started.Gather(s.t.Context())
	NewWithT(s.t).Expect(err).NotTo(HaveOccurred())
	return result
}

func lease(namespace, holder string, now time.Time) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: objects.Meta(namespace, "leader"), Spec: coordinationv1.LeaseSpec{
		HolderIdentity: &holder, LeaseDurationSeconds: ptr.To[int32](600), RenewTime: ptr.To(metav1.NewMicroTime(now)),
	}}
}

func service(namespace string) *corev1.Service {
	return &corev1.Service{ObjectMeta: objects.Meta(namespace, "web"), Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": "web"}, Ports: []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP}}, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
	}}
}

func answering(t *testing.T, code int, body string) *expect.Cluster {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, code) }))
	t.Cleanup(server.Close)
	return expect.New(t, &rest.Config{Host: server.URL})
}

func TestFailureMessages(t *testing.T) {
	const moment = 30 * time.Millisecond
	for name, assert := range map[string]func(*shop, Gomega){
		"stuck-pod": func(s *shop, g Gomega) {
			s.crash()
			g.Eventually(s.web, moment).Should(expect.HaveReadyReplicas(s.deployment.Spec.Replicas))
			g.Expect(s.web).To(expect.MeetReplicaExpectations())
		},
		"negated":       func(s *shop, g Gomega) { g.Eventually(s.web, moment).ShouldNot(expect.HaveReadyReplicas(3)) },
		"count-matcher": func(s *shop, g Gomega) { g.Expect(s.web).To(expect.HaveReadyReplicas(BeNumerically(">", 3))) },
		"missing": func(s *shop, g Gomega) {
			g.Eventually(s.k.Deployment("shop", "wbe"), moment).Should(expect.HaveReadyReplicas(0))
			g.Expect(s.k.Deployment("shop", "wbe")).NotTo(expect.MeetReplicaExpectations())
			g.Expect(s.k.Workloads("", "Job", "shop", "app=none")).To(expect.HaveReadyReplicas(0))
			g.Expect(s.k.Lease("shop", "leader")).To(expect.HaveValidLeases(0))
			g.Expect(s.k.Leases("shop", "")).To(expect.HaveLeaderChanges(0))
			g.Expect(s.k.Services("shop", "")).NotTo(expect.HaveConsistentEndpoints())
		},
		"unreadable": func(s *shop, g Gomega) {
			s.Stall()
			g.Eventually(s.web, moment).Should(expect.HaveReadyReplicas(3))
			g.Eventually(s.web, moment).ShouldNot(expect.HaveReadyReplicas(2))
		},
		"stale-generation": func(s *shop, g Gomega) {
			s.deployment.Generation++
			s.Apply(s.deployment)
			g.Expect(s.web).To(expect.HaveReadyReplicas(3))
		},
		"hopeless": func(s *shop, g Gomega) {
			job := objects.Job("shop", "import", 1, 1)
			job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionTrue, Reason: "BackoffLimitExceeded", Message: "too many failures"}}
			s.Apply(job)
			g.Eventually(s.k.Job("shop", "import")).ShouldNot(expect.MeetReplicaExpectations())
			g.Eventually(s.k.Job("shop", "import"), time.Hour).Should(expect.MeetReplicaExpectations())
		},
		"misuse": func(s *shop, g Gomega) {
			g.Expect(s.k).To(expect.HaveReadyReplicas(3))
			g.Expect(s.web).To(expect.HaveReadyReplicas("3"))
			g.Expect(s.web).To(expect.Pass())
			g.Expect(s.k.Workload("", "Deploymnet", "shop", "web")).To(expect.HaveReadyReplicas(3))
		},
		"leases": func(s *shop, g Gomega) {
			s.Apply(lease("shop", "a", s.Now()))
			leader := s.k.Lease("shop", "leader")
			s.Apply(lease("shop", "b", s.Now()))
			g.Expect(leader).To(expect.HaveLeaderChanges(0))
			s.Advance(11 * time.Minute)
			g.Expect(leader).To(expect.HaveValidLeases(1))
			s.Disconnect()
			s.Relist()
			g.Expect(leader).To(expect.HaveLeaderChanges(BeNumerically(">=", 1)))
			g.Expect(leader).To(expect.HaveLeaderChanges(1))
		},
		"endpoints": func(s *shop, g Gomega) {
			s.pods[0].Status.PodIP = "10.0.0.1"
			s.Apply(&corev1.Node{ObjectMeta: objects.Meta("", "node-0")}, s.pods[0], service("shop"))
			g.Expect(s.k.Services("shop", "app=web")).To(expect.HaveConsistentEndpoints())
		},
		"readiness": func(s *shop, g Gomega) {
			g.Expect(answering(s.t, 500, "[-]etcd failed: reason withheld")).To(expect.BeReady())
			g.Expect(answering(s.t, 401, "Unauthorized")).NotTo(expect.BeReady())
		},
		"failed-result": func(s *shop, g Gomega) {
			result := s.dip(false)
			g.Expect(result).To(expect.Pass())
			g.Expect(result).To(expect.HaveMetric("ready.min >= 3"))
			g.Expect(result).NotTo(expect.HaveMetric("redy == 3"))
			g.Expect(result).NotTo(expect.HaveMetric("ready = 3"))
			g.Expect(&reports.Report{Verdict: reports.Fail, Run: reports.Run{Scenario: "upgrade"}, Measurements: []reports.Result{result}}).To(expect.Pass())
		},
		"inconclusive-result": func(s *shop, g Gomega) {
			result := s.dip(true)
			g.Expect(result).NotTo(expect.Pass())
			g.Expect(result).NotTo(expect.HaveMetric("ready.min >= 3"))
		},
		"regression": func(s *shop, g Gomega) {
			s.t.Chdir(s.t.TempDir())
			storeLatency(s.t, "base/report.json", 1)
			g.Expect(latency(s.t, nil, 5)).To(expect.NotRegress("base"))
			g.Expect(reports.Result{Method: "Other", Ordinal: 1}).NotTo(expect.NotRegress("base"))
		},
	} {
		path, _ := filepath.Abs(filepath.Join("testdata", name+".txt"))
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			got := unframed(fmt.Sprintln(varying.ReplaceAllString(failureOf(func(g Gomega) { assert(s, g) }), "")))
			if *update {
				NewWithT(t).Expect(os.WriteFile(path, []byte(got), 0o644)).To(Succeed())
			}
			if want, err := os.ReadFile(path); err != nil || got != string(want) {
				t.Errorf("got:\n%s\nwant (%v):\n%s", got, err, want)
			}
		})
	}
}
