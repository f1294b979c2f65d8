//go:build soak && unix

package local_test

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

func TestSoakLeadersReturnAfterALongOutage(t *testing.T) {
	cluster := testcluster.New(t, clusters.Spec{Nodes: 2})
	dir, _ := folderOf(t, cluster.Config().Host)
	before := pidOf(t, dir, programs.ControllerManager)
	stopper := cluster.(clusters.ComponentStopper)
	must(0, stopper.StopComponent(t.Context(), clusters.APIServer))(t)
	time.Sleep(20 * time.Second) // they give up their leases after 10s
	must(0, stopper.StartComponent(t.Context(), clusters.APIServer))(t)
	if pidOf(t, dir, programs.ControllerManager) == before {
		t.Error("the controller manager was not restarted")
	}
	pods := corev1client.NewForConfigOrDie(cluster.Config()).Pods(metav1.NamespaceDefault)
	began := time.Now()
	must(pods.Create(t.Context(), newPod("after"), metav1.CreateOptions{}))(t)
	awaitPod(t, pods, "after", isReady)
	t.Logf("the first pod took %s", time.Since(began))
	if died := cluster.(clusters.Supervised).Died(); len(died) > 0 {
		t.Error(<-died)
	}
}

func TestSoakThousandNodesHoldThirtyThousandPods(t *testing.T) {
	const count = 30000
	cluster := testcluster.New(t, clusters.Spec{Nodes: 1000})
	config := cluster.Config()
	config.ContentType = "application/vnd.kubernetes.protobuf"
	pods := corev1client.NewForConfigOrDie(config).Pods(metav1.NamespaceDefault)
	var creates errgroup.Group
	creates.SetLimit(4)
	for i := range count {
		creates.Go(func() error {
			_, err := pods.Create(t.Context(), newPod(fmt.Sprint("pod-", i)), metav1.CreateOptions{})
			return err
		})
	}
	must(0, creates.Wait())(t)
	for deadline := time.Now().Add(30 * time.Minute); ; time.Sleep(15 * time.Second) {
		addresses := sets.New[string]()
		for _, pod := range must(pods.List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Running"}))(t).Items {
			if isReady(&pod) {
				addresses.Insert(pod.Status.PodIP)
			}
		}
		t.Logf("%d Ready pods with an address of their own", addresses.Len())
		if addresses.Len() == count {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting")
		}
	}
}
