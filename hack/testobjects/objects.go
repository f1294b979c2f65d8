// Package testobjects builds the workloads and pods that tests need, and writes them to real clusters.
package testobjects

import (
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Image is never pulled: the nodes are simulated.
const Image = "registry.k8s.io/pause:3.10.1"

// Meta names an object, and labels it app=name.
func Meta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": name}}
}

// podTemplate is a pod template with the label app=name.
func podTemplate(name string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: ptr.To[int64](1),
			Containers:                    []corev1.Container{{Name: "main", Image: Image}},
		},
	}
}

func selector(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

// Deployment, like the builders after it, selects its pods by app=name.
func Deployment(namespace, name string, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: Meta(namespace, name),
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector(name), Template: podTemplate(name)},
	}
}

// ReplicaSet returns a ReplicaSet.
func ReplicaSet(namespace, name string, replicas int32) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{
		ObjectMeta: Meta(namespace, name),
		Spec:       appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: selector(name), Template: podTemplate(name)},
	}
}

// ReplicationController returns a ReplicationController.
func ReplicationController(namespace, name string, replicas int32) *corev1.ReplicationController {
	return &corev1.ReplicationController{
		ObjectMeta: Meta(namespace, name),
		Spec:       corev1.ReplicationControllerSpec{Replicas: &replicas, Template: ptr.To(podTemplate(name))},
	}
}

// StatefulSet returns a StatefulSet.
func StatefulSet(namespace, name string, replicas int32) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: Meta(namespace, name),
		Spec:       appsv1.StatefulSetSpec{Replicas: &replicas, Selector: selector(name), Template: podTemplate(name)},
	}
}

// DaemonSet returns a DaemonSet.
func DaemonSet(namespace, name string) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: Meta(namespace, name),
		Spec:       appsv1.DaemonSetSpec{Selector: selector(name), Template: podTemplate(name)},
	}
}

// Job returns a Job whose pods keep running.
func Job(namespace, name string, parallelism, completions int32) *batchv1.Job {
	job := &batchv1.Job{
		ObjectMeta: Meta(namespace, name),
		Spec:       batchv1.JobSpec{Parallelism: &parallelism, Completions: &completions, Template: podTemplate(name)},
	}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return job
}

// Pod returns a pod as it is created.
func Pod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: Meta(namespace, name), Spec: podTemplate(name).Spec}
}

// Ready gives a pod a node, if it has none, and the status of one that is Running and Ready.
func Ready(pod *corev1.Pod) *corev1.Pod {
	if pod.Spec.NodeName == "" {
		pod.Spec.NodeName = "node-0"
	}
	pod.Status = corev1.PodStatus{
		Phase:      corev1.PodRunning,
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}
	return pod
}

// Own makes owner, of that kind, the controller of child.
func Own(owner metav1.Object, apiVersion, kind string, child metav1.Object) {
	child.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: apiVersion, Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: ptr.To(true),
	}})
}

// Complete gives a Deployment the status of a finished rollout, as a controller would.
func Complete(d *appsv1.Deployment) *appsv1.Deployment {
	n := *d.Spec.Replicas
	d.Status = appsv1.DeploymentStatus{
		ObservedGeneration: d.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n,
	}
	return d
}

// Revision returns the ReplicaSet and the ready pods that a controller would make of a Deployment's present template.
func Revision(d *appsv1.Deployment, hash string) (*appsv1.ReplicaSet, []*corev1.Pod) {
	if d.UID == "" {
		d.UID = types.UID(d.Namespace + "-" + d.Name)
	}
	set := ReplicaSet(d.Namespace, d.Name+"-"+hash, *d.Spec.Replicas)
	set.UID = d.UID + types.UID("-"+hash)
	set.Spec.Template = *d.Spec.Template.DeepCopy()
	set.Spec.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	set.Labels = maps.Clone(set.Spec.Template.Labels)
	Own(d, "apps/v1", "Deployment", set)
	pods := make([]*corev1.Pod, *d.Spec.Replicas)
	for i := range pods {
		pods[i] = Ready(Pod(d.Namespace, fmt.Sprintf("%s-%d", set.Name, i)))
		pods[i].Labels = maps.Clone(set.Labels)
		Own(set, "apps/v1", "ReplicaSet", pods[i])
	}
	return set, pods
}
