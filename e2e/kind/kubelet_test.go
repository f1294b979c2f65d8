//go:build kind

package kind_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"regexp"
	"sync"
	"time"

	"github.com/google/go-cmp/cmp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	batchv1client "k8s.io/client-go/kubernetes/typed/batch/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

// oracle takes pairs of pods through the same events, one on a real node and one on a simulated node.
type oracle struct {
	core      corev1client.CoreV1Interface
	namespace string
	// nodes are the real node and the simulated one.
	nodes [2]*corev1.Node
	// job is the owner that makes a pod a Job's. It is suspended, and does not control them.
	job *batchv1.Job
	// The images are on every node. Only the name matters, as the containers run the node's own shell.
	pauseRepository, workImage string
}

func newOracle(ctx context.Context, cluster clusters.Cluster) *oracle {
	GinkgoHelper()
	const simulated = "twin"
	o := &oracle{core: corev1client.NewForConfigOrDie(cluster.Config()), namespace: "oracle"}
	Expect(cluster.(clusters.NodeAdder).AddNodes(ctx, []string{simulated}, nil)).To(Succeed())
	DeferCleanup(func(ctx context.Context) error { return o.core.Nodes().Delete(ctx, simulated, metav1.DeleteOptions{}) })
	for i, selector := range []string{"!plimsoll.dev/simulated,!node-role.kubernetes.io/control-plane", corev1.LabelHostname + "=" + simulated} {
		nodes, err := o.core.Nodes().List(ctx, metav1.ListOptions{LabelSelector: selector})
		Expect(err).NotTo(HaveOccurred())
		o.nodes[i] = &nodes.Items[0]
	}
	proxies, err := o.core.Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=kube-proxy"})
	Expect(err).NotTo(HaveOccurred())
	o.workImage = proxies.Items[0].Spec.Containers[0].Image
	o.pauseRepository = path.Dir(o.workImage) + "/pause"

	_, err = o.core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: o.namespace}}, metav1.CreateOptions{})
	Expect(err).NotTo(HaveOccurred())
	Eventually(o.core.ServiceAccounts(o.namespace).Get).WithArguments(ctx, "default", metav1.GetOptions{}).ShouldNot(BeNil())
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "owner"}, Spec: batchv1.JobSpec{Suspend: ptr.To(true)}}
	job.Spec.Template.Spec = o.pod(shape{restartPolicy: corev1.RestartPolicyNever}, "unused").Spec
	o.job, err = batchv1client.NewForConfigOrDie(cluster.Config()).Jobs(o.namespace).Create(ctx, job, metav1.CreateOptions{})
	Expect(err).NotTo(HaveOccurred())

	// These take some of each node, so that a resize to all of it has to wait.
	Expect(o.play(ctx, "ballast", story{shape: shape{restartPolicy: corev1.RestartPolicyAlways}})).To(Succeed())
	return o
}

// expectAgreement plays one round of stories, side by side.
func (o *oracle) expectAgreement(ctx context.Context, seed uint64) {
	GinkgoHelper()
	all := stories(rand.New(rand.NewPCG(seed, 0)))
	failures := make([]error, len(all))
	var players sync.WaitGroup
	for i, s := range all {
		players.Go(func() { failures[i] = o.play(ctx, fmt.Sprintf("seed-%d-story-%d", seed, i), s) })
	}
	players.Wait()
	if err := errors.Join(failures...); err != nil {
		Fail(err.Error())
	}
}

// playPlantedFault does not tell the simulated node that a pod ignores SIGTERM.
func (o *oracle) playPlantedFault(ctx context.Context) error {
	s := story{shape{restartPolicy: corev1.RestartPolicyAlways, stubborn: true}, []event{{
		name: "deleted without its annotation",
		do: func(ctx context.Context, t twin) error {
			return errors.Join(t.patch(ctx, `{"metadata":{"annotations":null}}`), deleted().do(ctx, t))
		},
		shows: hasEnded,
	}}}
	return o.play(ctx, "planted", s)
}

func (o *oracle) play(ctx context.Context, name string, s story) error {
	var twins [2]twin
	for i, side := range []string{"real", "simulated"} {
		twins[i] = twin{oracle: o, name: name + "-" + side, node: o.nodes[i]}
	}
	for _, e := range append([]event{created(s.shape)}, s.events...) {
		err := errors.Join(e.do(ctx, twins[0]), e.do(ctx, twins[1]))
		if err == nil {
			err = agree(ctx, twins, e.shows)
		}
		if err != nil {
			return fmt.Errorf("%s, %+v, %s: %w", name, s.shape, e.name, err)
		}
	}
	return nil
}

// agree waits until both pods show the event, and have the same status.
func agree(ctx context.Context, twins [2]twin, shows func(*corev1.Pod) bool) error {
	// A real kubelet may report an event in several writes, a second or two apart.
	const longestToSettle = 15 * time.Second
	var shownAt time.Time
	var difference string
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		var statuses [2]any
		shown := true
		for i, t := range twins {
			pod, status, err := t.read(ctx)
			if err != nil {
				return false, err
			}
			statuses[i], shown = masked(status), shown && shows(pod)
		}
		difference = cmp.Diff(statuses[0], statuses[1])
		if shown && shownAt.IsZero() {
			shownAt = time.Now()
		}
		if shown && difference != "" && time.Since(shownAt) > longestToSettle {
			return false, errors.New("the statuses differ")
		}
		return shown && difference == "", nil
	})
	if err != nil {
		return fmt.Errorf("%w (-real +simulated):\n%s", err, difference)
	}
	return nil
}

// read also returns the status as the server has it, with any field that client-go does not know.
func (t twin) read(ctx context.Context) (*corev1.Pod, any, error) {
	body, err := t.core.RESTClient().Get().Namespace(t.namespace).Resource("pods").Name(t.name).
		SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return nil, nil, err
	}
	var pod corev1.Pod
	var whole struct{ Status any }
	err = errors.Join(json.Unmarshal(body, &pod), json.Unmarshal(body, &whole))
	return &pod, whole.Status, err
}

// masked hides what may differ. The reference lists the same, in the topic simulated-pods.
func masked(value any) any {
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = masked(value[i])
		}
	case map[string]any:
		for key, inner := range value {
			switch key {
			case "hostIP", "hostIPs", "user":
				delete(value, key)
			case "startTime", "lastTransitionTime", "startedAt", "finishedAt", "podIP", "ip", "containerID", "image", "imageID":
				value[key] = inner != nil && inner != "" // only whether it is set
			default:
				value[key] = masked(inner)
			}
		}
		if state, _ := value["state"].(map[string]any); state["terminated"] != nil {
			delete(value, "lastState") // a real kubelet drops it when it comes to remove the older container
		}
		if value["type"] == string(corev1.PodResizePending) {
			delete(value, "lastProbeTime")
			delete(value, "observedGeneration")                                                              // a real kubelet moves it on when it happens to try again
			value["message"] = regexp.MustCompile(`\d+`).ReplaceAllString(fmt.Sprint(value["message"]), "N") // the nodes' sizes
		}
	}
	return value
}
