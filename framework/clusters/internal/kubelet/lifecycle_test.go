package kubelet

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// life takes one pod through its decisions, on a clock of its own.
type life struct {
	situation
	pod   *corev1.Pod
	stage stage
	// log has a line for each write: when it was made, and what it left.
	log []string
}

type change = func(*corev1.Pod)

func epoch() time.Time { return time.Unix(1e9, 0) }

func newLife(timing Timing) *life {
	return &life{
		situation: situation{Timing: timing, now: epoch(), podIP: "10.0.0.1", capacity: amounts{4000, 1 << 30}, taken: amounts{milliCPU: 1000}},
		pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Generation: 1},
			Spec: corev1.PodSpec{
				RestartPolicy:                 corev1.RestartPolicyAlways,
				TerminationGracePeriodSeconds: ptr.To[int64](30),
				Containers:                    []corev1.Container{{Name: "main", Image: "app:1"}},
			},
			Status: corev1.PodStatus{Phase: corev1.PodPending},
		},
	}
}

// pass carries out decisions for a minute, or until the pod is at rest.
func (l *life) pass() {
	for end := l.now.Add(time.Minute); l.now.Before(end); {
		if stage := stageOf(l.pod); stage != l.stage {
			l.stage, l.since = stage, l.now
		}
		d := decide(l.pod, l.situation)
		written := !cmp.Equal(*d.status, l.pod.Status)
		if written {
			l.pod.Status = *d.status
			l.log = append(l.log, fmt.Sprint(l.now.Sub(epoch()), " ", summary(l.pod)))
		}
		switch {
		case d.remove:
			l.log = append(l.log, fmt.Sprint(l.now.Sub(epoch()), " removed"))
			return
		case written && len(l.log) < 20:
		case d.wake.IsZero() || written:
			return
		default:
			l.now = d.wake
		}
	}
}

func summary(pod *corev1.Pod) string {
	words := []string{string(pod.Status.Phase), pod.Status.Reason}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			words = append(words, "Ready")
		} else if isResizePending(c) {
			words = append(words, c.Reason)
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch state := c.State; {
		case state.Terminated != nil:
			words = append(words, fmt.Sprintf("%s=%d", c.Name, state.Terminated.ExitCode))
		case state.Waiting != nil:
			words = append(words, c.Name+"="+state.Waiting.Reason)
		}
		if c.RestartCount > 0 {
			words = append(words, fmt.Sprint("restarts=", c.RestartCount))
		}
		if cpu := c.AllocatedResources.Cpu(); !cpu.IsZero() {
			words = append(words, "cpu="+cpu.String())
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func both(changes ...change) change {
	return func(pod *corev1.Pod) {
		for _, apply := range changes {
			apply(pod)
		}
	}
}

func deleted(grace int64) change {
	return func(pod *corev1.Pod) { pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{}, &grace }
}

func annotated(key, value string) change {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func wantsCPU(amount string) change {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
}

func exits(code int32) change {
	return func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}
	}
}

func restartsForCPU(pod *corev1.Pod) {
	pod.Spec.Containers[0].ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: corev1.ResourceCPU, RestartPolicy: corev1.RestartContainer}}
}

func asItIs(*corev1.Pod) {}

func ofJob(pod *corev1.Pod) {
	pod.Finalizers, pod.Spec.RestartPolicy = []string{batchv1.JobTrackingFinalizer}, corev1.RestartPolicyNever
}

func withSidecar(pod *corev1.Pod) {
	pod.Spec.InitContainers = []corev1.Container{{Name: "init"}, {Name: "side", RestartPolicy: ptr.To(corev1.ContainerRestartPolicyAlways)}}
}

func withImage(image string) change {
	return func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = image }
}

func sleepsFor(duration string) change {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Image, pod.Spec.Containers[0].Args = "example.com/tests/sleep:v1", []string{duration}
	}
}

func heldUnready(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: "False"}, {Type: corev1.ContainersReady, Status: "False"}}
}

func TestLives(t *testing.T) {
	const up = "0s Running Ready"
	manual := annotated(manualAnnotation, "")
	sleeps := func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 7}}}
	}
	deadline := func(pod *corev1.Pod) { pod.Spec.ActiveDeadlineSeconds = ptr.To[int64](3) }
	slowToStart, slowToEnd := Timing{Startup: 5 * time.Second}, Timing{Termination: 5 * time.Second}
	for name, c := range map[string]struct {
		timing Timing
		// Each change waits until the pod is at rest.
		changes []change
		want    []string
	}{
		"starts in one write":       {slowToStart, []change{withSidecar}, []string{"5s Running Ready init=0"}},
		"deleted":                   {Timing{}, []change{asItIs, deleted(30)}, []string{up, "0s Succeeded main=0", "0s removed"}},
		"deleted before its start":  {slowToStart, []change{deleted(30)}, []string{"0s Failed main=137", "0s removed"}},
		"deleted before its init":   {slowToStart, []change{both(withSidecar, deleted(0))}, []string{"0s Failed init=137 side=PodInitializing main=PodInitializing"}},
		"takes time to terminate":   {slowToEnd, []change{asItIs, deleted(30)}, []string{up, "5s Succeeded main=0", "5s removed"}},
		"outlasts its grace period": {slowToEnd, []change{asItIs, deleted(3)}, []string{up, "3s Failed main=137", "3s removed"}},
		"forced under a finalizer":  {slowToEnd, []change{asItIs, deleted(0)}, []string{up, "2s Failed main=137"}},
		"an endless grace period":   {slowToEnd, []change{asItIs, deleted(1 << 62)}, []string{up, "5s Succeeded main=0", "5s removed"}},
		"sleeps before SIGTERM":     {slowToEnd, []change{sleeps, deleted(30)}, []string{up, "12s Succeeded main=0", "12s removed"}},
		"has a delay of its own":    {slowToEnd, []change{annotated(terminationAnnotation, "1s"), deleted(9)}, []string{up, "1s Succeeded main=0", "1s removed"}},
		"has a bad delay": {Timing{}, []change{annotated(terminationAnnotation, "5"), annotated(terminationAnnotation, "5s")},
			[]string{"0s Pending main=CreateContainerConfigError", up}},

		"a Job's, with a sidecar": {Timing{Job: time.Second}, []change{both(ofJob, withSidecar)},
			[]string{"0s Running Ready init=0", "1s Succeeded init=0 side=0 main=0"}},
		"a Job's":                  {Timing{}, []change{ofJob}, []string{up, "1s Succeeded main=0"}},
		"a Job's that sleeps":      {Timing{}, []change{both(ofJob, sleepsFor("30s"))}, []string{up, "30s Succeeded main=0"}},
		"a Job's that is hurried":  {Timing{Job: 2 * time.Second}, []change{both(ofJob, sleepsFor("1h"))}, []string{up, "2s Succeeded main=0"}},
		"a Job's of another image": {Timing{}, []change{both(ofJob, sleepsFor("30s"), withImage("a/asleep"))}, []string{up, "1s Succeeded main=0"}},
		"a Job's, deleted":         {Timing{}, []change{both(ofJob, withImage("a/pause:3")), deleted(30)}, []string{up, "0s Failed main=143", "0s removed"}},
		"past its deadline":        {Timing{Job: time.Hour}, []change{both(ofJob, deadline)}, []string{up, "3s Failed DeadlineExceeded main=143"}},
		"too slow for its start":   {slowToStart, []change{deadline}, []string{"3s Failed DeadlineExceeded main=137"}},

		"manual":            {Timing{}, []change{manual, deleted(30)}, []string{"0s removed"}},
		"manual, and a Job": {Timing{}, []change{both(manual, ofJob), deleted(30)}, []string{"0s Failed main=137", "0s removed"}},
		"held unready":      {Timing{}, []change{asItIs, heldUnready, exits(1)}, []string{up}},
		"given a status":    {Timing{}, []change{asItIs, func(p *corev1.Pod) { p.Status.ContainerStatuses[0] = corev1.ContainerStatus{Name: "main"} }}, []string{up}},
		"given a phase":     {Timing{}, []change{asItIs, func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }}, []string{up, "0s Failed main=143"}},
		"crashes":           {Timing{}, []change{asItIs, exits(1)}, []string{up, "0s Running Ready restarts=1"}},
		"crashes for good":  {Timing{}, []change{both(ofJob, withImage("pause")), exits(42)}, []string{up, "0s Failed main=42"}},
		"gets a new image": {slowToStart, []change{asItIs, withImage("app:2")},
			[]string{"5s Running Ready", "5s Running main=ContainerCreating", "10s Running Ready restarts=1"}},
		"is slow to give up its image": {slowToEnd, []change{asItIs, withImage("app:2")}, []string{up, "5s Running Ready restarts=1"}},

		"restarts to resize": {slowToEnd, []change{both(wantsCPU("1"), restartsForCPU), wantsCPU("2")},
			[]string{up + " cpu=1", "5s Running Ready restarts=1 cpu=2"}},
		"resized": {Timing{}, []change{wantsCPU("1"), wantsCPU("5"), wantsCPU("4"), wantsCPU("3")},
			[]string{up + " cpu=1", "0s Running Infeasible Ready cpu=1", "0s Running Deferred Ready cpu=1", "1m0s Running Ready cpu=3"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLife(c.timing)
			for _, apply := range c.changes {
				apply(l.pod)
				l.pass()
			}
			if diff := cmp.Diff(c.want, l.log); diff != "" {
				t.Error(diff)
			}
		})
	}
}
