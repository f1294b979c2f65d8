//go:build kind

package kind_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

const (
	gate = "example.com/gate"
	// pipes is a folder on the real node. A main container exits with the code that is written to its pipe there.
	pipes = "/run/oracle"
)

// story is a pod, and what happens to it.
type story struct {
	shape  shape
	events []event
}

type shape struct {
	restartPolicy corev1.RestartPolicy
	// A Job's pod that finishes does so by itself. A stubborn pod ignores SIGTERM.
	ofJob, finishes, stubborn            bool
	init, sidecar, gated, restartsToGrow bool
}

type event struct {
	name string
	do   func(context.Context, twin) error
	// shows tells a status from after the event from one before it.
	shows func(*corev1.Pod) bool
}

// twin is one pod of a pair.
type twin struct {
	*oracle
	name string
	node *corev1.Node
}

// stories has every event and every ending at least once. The rest is by chance.
func stories(random *rand.Rand) (all []story) {
	maybe := func() bool { return random.IntN(2) == 0 }
	const always, never, onFailure = corev1.RestartPolicyAlways, corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure
	all = []story{
		{shape{restartPolicy: always, gated: true}, []event{gateSet("False"), gateSet("True"), deleted()}},
		{shape{restartPolicy: always, sidecar: true, stubborn: true}, []event{resized(), deleted()}},
		{shape{restartPolicy: always, init: true}, []event{imageChanged(), evicted()}},
		{shape{restartPolicy: onFailure, restartsToGrow: true}, []event{resized(), pastDeadline()}},
		{shape{restartPolicy: onFailure}, []event{crashed(), exited(0)}},
		{shape{restartPolicy: never}, []event{debugged(), exited(3)}},
		{shape{restartPolicy: never, ofJob: true}, []event{outgrown(2, corev1.PodReasonInfeasible), outgrown(1, corev1.PodReasonDeferred), deleted()}},
		{shape{restartPolicy: never, ofJob: true, finishes: true, sidecar: true}, nil},
	}
	for i := range all {
		s := &all[i]
		s.shape.init, s.shape.sidecar, s.shape.gated = s.shape.init || maybe(), s.shape.sidecar || maybe(), s.shape.gated || maybe()
		if s.shape.finishes {
			continue
		}
		extras := []event{gateSet("True"), resized(), imageChanged(), debugged()}
		extra := extras[random.IntN(len(extras))]
		if !slices.ContainsFunc(s.events, func(e event) bool { return e.name == extra.name }) {
			s.events = slices.Insert(s.events, random.IntN(len(s.events)), extra)
		}
	}
	return all
}

// pod has containers that behave on a real node as a simulated node assumes.
func (o *oracle) pod(s shape, name string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: []string{"example.com/hold"}},
		Spec: corev1.PodSpec{
			RestartPolicy:                 s.restartPolicy,
			AutomountServiceAccountToken:  ptr.To(false), // its volume has a random name
			TerminationGracePeriodSeconds: ptr.To[int64](30),
			SecurityContext:               &corev1.PodSecurityContext{RunAsUser: ptr.To[int64](0)},
		},
	}
	var mounts []corev1.VolumeMount
	for i, path := range []string{"/usr", "/lib", "/lib64", pipes} {
		source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path, Type: ptr.To(corev1.HostPathDirectoryOrCreate)}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: fmt.Sprint("host-", i), VolumeSource: source})
		mounts = append(mounts, corev1.VolumeMount{Name: fmt.Sprint("host-", i), MountPath: path, ReadOnly: path != pipes})
	}
	pause := o.pauseRepository + ":3.10"
	shell := func(name, script string) corev1.Container {
		return corev1.Container{
			Name: name, Image: pause, ImagePullPolicy: corev1.PullNever, Command: []string{"/usr/bin/sh", "-c", script}, VolumeMounts: mounts,
		}
	}

	onSIGTERM := "exit 0"
	if s.ofJob {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: o.job.Name, UID: o.job.UID}}
		onSIGTERM = "exit 143"
	}
	if s.stubborn {
		pod.Annotations = map[string]string{"plimsoll.dev/termination-delay": "1h"}
		pod.Spec.TerminationGracePeriodSeconds = ptr.To[int64](2)
		onSIGTERM = ""
	}
	main := shell("main", fmt.Sprintf(`trap %q TERM; mkfifo %s/%s; (read code <%[2]s/%[3]s; exit $code) & wait $!`, onSIGTERM, pipes, name))
	if s.finishes {
		main = shell("main", "sleep 1")
		main.Image = o.workImage
	}
	main.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m")}
	if s.restartsToGrow {
		main.ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: corev1.ResourceCPU, RestartPolicy: corev1.RestartContainer}}
	}
	pod.Spec.Containers = []corev1.Container{main}
	if s.init {
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, shell("prepare", "true"))
	}
	if s.sidecar {
		sidecar := shell("beside", `trap "exit 0" TERM; sleep 1d & wait`)
		sidecar.RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, sidecar)
	}
	if s.gated {
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: gate}}
	}
	return pod
}

func (t twin) patch(ctx context.Context, patch string, subresource ...string) error {
	_, err := t.core.Pods(t.namespace).Patch(ctx, t.name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	return err
}

func patching(patch string, subresource ...string) func(context.Context, twin) error {
	return func(ctx context.Context, t twin) error { return t.patch(ctx, patch, subresource...) }
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// isUp reports whether the main container runs, and the status answers to the spec.
func isUp(pod *corev1.Pod) bool {
	return len(pod.Status.ContainerStatuses) == 1 && pod.Status.ContainerStatuses[0].Ready && pod.Status.ObservedGeneration == pod.Generation
}

func created(s shape) event {
	e := event{name: "created", shows: isUp, do: func(ctx context.Context, t twin) error {
		pod := t.pod(s, t.name)
		pod.Spec.NodeName = t.node.Name
		_, err := t.core.Pods(t.namespace).Create(ctx, pod, metav1.CreateOptions{})
		return err
	}}
	if s.finishes {
		e.shows = hasEnded
	}
	return e
}

func gateSet(status string) event {
	patch := fmt.Sprintf(`{"status":{"conditions":[{"type":%q,"status":%q}]}}`, gate, status)
	return event{"gate set to " + status, patching(patch, "status"), func(pod *corev1.Pod) bool {
		isReady := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
		return isReady == (status == "True")
	}}
}

func (t twin) resize(ctx context.Context, milliCPU int64) error {
	return t.patch(ctx, fmt.Sprintf(`{"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":"%dm"}}}]}}`, milliCPU), "resize")
}

func resized() event {
	const milliCPU = 20
	return event{"resized", func(ctx context.Context, t twin) error { return t.resize(ctx, milliCPU) }, func(pod *corev1.Pod) bool {
		return isUp(pod) && pod.Status.ContainerStatuses[0].Resources.Requests.Cpu().MilliValue() == milliCPU
	}}
}

// outgrown asks for a multiple of all that the node has.
func outgrown(times int64, reason string) event {
	resize := func(ctx context.Context, t twin) error {
		return t.resize(ctx, times*t.node.Status.Allocatable.Cpu().MilliValue())
	}
	return event{"resized until " + reason, resize, func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == reason })
	}}
}

func hasRestarted(pod *corev1.Pod) bool {
	return isUp(pod) && pod.Status.ContainerStatuses[0].RestartCount > 0
}

func imageChanged() event {
	return event{"image changed", func(ctx context.Context, t twin) error {
		return t.patch(ctx, fmt.Sprintf(`{"spec":{"containers":[{"name":"main","image":"%s:3.9"}]}}`, t.pauseRepository))
	}, hasRestarted}
}

func debugged() event {
	return event{"debugged", func(ctx context.Context, t twin) error {
		const patch = `{"spec":{"ephemeralContainers":[{"name":"debug","image":"%s:3.10","imagePullPolicy":"Never"}]}}`
		return t.patch(ctx, fmt.Sprintf(patch, t.pauseRepository), "ephemeralcontainers")
	}, func(pod *corev1.Pod) bool {
		return len(pod.Status.EphemeralContainerStatuses) == 1 && pod.Status.EphemeralContainerStatuses[0].State.Running != nil
	}}
}

// exit makes the main container exit: in fact on the real node, and as a user says so on the simulated one.
func (t twin) exit(ctx context.Context, code int) error {
	if t.node == t.nodes[0] {
		script := fmt.Sprintf("until [ -p %s/%s ]; do sleep 0.1; done; echo %d >%[1]s/%[2]s", pipes, t.name, code)
		return exec.CommandContext(ctx, "podman", "exec", t.node.Name, "sh", "-c", script).Run()
	}
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/status/containerStatuses/0/state","value":{"terminated":{"exitCode":%d}}}]`, code)
	_, err := t.core.Pods(t.namespace).Patch(ctx, t.name, types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

func crashed() event {
	return event{"crashed", func(ctx context.Context, t twin) error { return t.exit(ctx, 1) }, func(pod *corev1.Pod) bool {
		return hasRestarted(pod) && pod.Status.ContainerStatuses[0].LastTerminationState.Terminated.ExitCode == 1
	}}
}

func exited(code int) event {
	return event{fmt.Sprint("exited with ", code), func(ctx context.Context, t twin) error { return t.exit(ctx, code) }, hasEnded}
}

func pastDeadline() event {
	return event{"past its deadline", patching(`{"spec":{"activeDeadlineSeconds":1}}`), hasEnded}
}

// isLetGo reports whether the kubelet has made its final deletion, so that only the finalizer holds the pod.
func isLetGo(pod *corev1.Pod) bool {
	return hasEnded(pod) && ptr.Deref(pod.DeletionGracePeriodSeconds, 1) == 0
}

func deleted() event {
	return event{"deleted", func(ctx context.Context, t twin) error {
		return t.core.Pods(t.namespace).Delete(ctx, t.name, metav1.DeleteOptions{})
	}, isLetGo}
}

func evicted() event {
	return event{"evicted", func(ctx context.Context, t twin) error {
		return t.core.Pods(t.namespace).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: t.name, Namespace: t.namespace}})
	}, isLetGo}
}
