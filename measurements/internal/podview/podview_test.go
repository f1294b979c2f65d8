package podview_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"unsafe"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

func fullPod() *corev1.Pod {
	_, pods := objects.Revision(objects.Deployment("shop", "web", 1), "abc")
	pod := pods[0]
	pod.Spec.Hostname, pod.Spec.Subdomain = "web-0", "web"
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 80}, {Name: "dns", ContainerPort: 53, Protocol: "UDP"}, {ContainerPort: 9}}
	pod.Spec.InitContainers = []corev1.Container{
		{Ports: []corev1.ContainerPort{{Name: "setup", ContainerPort: 1}}},
		{RestartPolicy: ptr.To(corev1.ContainerRestartPolicyAlways), Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 2}, {Name: "mesh", ContainerPort: 3}}},
	}
	for _, source := range []corev1.VolumeSource{
		{EmptyDir: &corev1.EmptyDirVolumeSource{}}, {Secret: &corev1.SecretVolumeSource{}}, {ConfigMap: &corev1.ConfigMapVolumeSource{}},
		{DownwardAPI: &corev1.DownwardAPIVolumeSource{}}, {Projected: &corev1.ProjectedVolumeSource{}},
	} {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "v", VolumeSource: source})
	}
	pod.Status.PodIPs = []corev1.PodIP{{IP: "FD00:0::1"}, {IP: "10.0.0.01"}}
	pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{RestartCount: 2}}, []corev1.ContainerStatus{{RestartCount: 1}}
	return pod
}

func TestSlim(t *testing.T) {
	pod := fullPod()
	p := podview.Slim(pod)
	got := fmt.Sprintln(p.IPv4(), p.IPv6(), p.Node, p.Hostname, p.Subdomain, p.Revision, p.Owner().Name, p.Restarts, p.Available(), p.Stateful)
	if want := "10.0.0.1 fd00::1 node-0 web-0 web abc web-abc 3 true false\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	for name, want := range map[string]int32{"http": 80, "mesh": 3, "setup": 0, "dns": 0, "": 0} {
		if got, _ := p.Ports.Find(name, corev1.ProtocolTCP); got != want {
			t.Errorf("port %q is %d, want %d", name, got, want)
		}
	}
	if !maps.Equal(maps.Collect(p.Labels.All()), pod.Labels) || !labels.SelectorFromSet(labels.Set{"app": "web"}).Matches(p.Labels) || p.Labels.Has("ap") {
		t.Errorf("labels: %v", maps.Collect(p.Labels.All()))
	}
	if size := unsafe.Sizeof(p); size > 128 {
		t.Errorf("a record takes %d bytes", size)
	}
}

// A field that Slim reads but the view does not declare would silently be empty.
func TestViewDeclaresWhatSlimReads(t *testing.T) {
	waiting := []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "gone"}}}}
	for i, edit := range []func(*corev1.Pod){
		func(*corev1.Pod) {},
		func(p *corev1.Pod) { p.DeletionTimestamp = ptr.To(metav1.Now()) },
		func(p *corev1.Pod) {
			p.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{}}
		},
		func(p *corev1.Pod) {
			p.Status = corev1.PodStatus{Phase: "Failed", Reason: "Evicted", Message: "full", PodIP: "10.0.0.2"}
		},
		func(p *corev1.Pod) { p.Status = corev1.PodStatus{ContainerStatuses: waiting} },
		func(p *corev1.Pod) { p.Status = corev1.PodStatus{InitContainerStatuses: waiting} },
		func(p *corev1.Pod) {
			p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: "False", Reason: "Unschedulable", Message: "no room"}}
		},
	} {
		c, pod := frameworktest.New(t), fullPod()
		edit(pod)
		watch := &lastPod{}
		c.Start(fold.New("test", struct{}{}, watch))
		c.Apply(pod)
		if got := watch.pod; got != podview.Slim(pod) {
			t.Errorf("case %d: got %+v, want %+v", i, got, podview.Slim(pod))
		}
	}
}

// lastPod is a fold that keeps the latest pod, as a watch decoded it.
type lastPod struct{ pod podview.Pod }

func (l *lastPod) Attach(sources *fold.Sources, _ struct{}) error {
	fold.Watch(sources, podview.View, framework.Query{}, func(c podview.Change) { l.pod = c.New.Value })
	return nil
}

func (*lastPod) Write(*fold.Sheet, struct{}) {}

func TestExplainGroupsByCause(t *testing.T) {
	var pods []*podview.Object
	for i := range 6 {
		pod := objects.Pod("shop", fmt.Sprint("web-", i))
		if i > 0 {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: "False", Reason: "Unschedulable"}}
		}
		pods = append(pods, &podview.Object{Namespace: pod.Namespace, Name: pod.Name, Value: podview.Slim(pod)})
	}
	want := []string{"pods shop/web-1, shop/web-2, shop/web-3, and 2 more: Unschedulable", "pod shop/web-0: not scheduled yet"}
	if got := podview.Explain(pods); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func BenchmarkSlim(b *testing.B) {
	pod := fullPod()
	pod.Status.PodIPs = []corev1.PodIP{{IP: "10.0.0.1"}}
	b.ReportAllocs()
	for b.Loop() {
		podview.Slim(pod)
	}
}
