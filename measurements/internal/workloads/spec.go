// Package workloads follows workloads and the pods that they own, and knows when each has what it asks for.
// It serves ReplicaExpectations and ClusterLoader2's waits.
package workloads

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

type kind uint8

const (
	custom kind = iota
	deployment
	replicaSet // also a ReplicationController
	statefulSet
	daemonSet
	job
	controllerRevision
)

// spec is what is kept of a workload, or of an object between it and its pods.
type spec struct {
	kind     kind
	owner    podview.Text
	selector string
	// desired is the count that the object itself asks for, or -1 if it names none.
	desired    int
	generation int64
	// observed is whether the status speaks of this generation, and settled whether it says that all is done.
	observed, settled bool
	deleting          bool
	template          uint64
	// revision is the label value of up-to-date pods, or the revision annotation of a Deployment and its ReplicaSets.
	revision podview.Text
	// ordinal orders ControllerRevisions.
	ordinal int64
	// updated is how many pods the status calls up to date.
	updated int
	// partition is how many pods of a StatefulSet are meant to stay on the old revision.
	partition int
	// failure is why the controller has given up, and hint what else may hold the workload up.
	failure, hint string
	placement     *Placement
}

type object = framework.Object[spec]

const revisionAnnotation = "deployment.kubernetes.io/revision"

var workloadFields = []string{
	"metadata.generation", "metadata.annotations", "metadata.ownerReferences", "metadata.deletionTimestamp", "spec", "status",
}

var (
	deploymentView  = framework.NewView(slimDeployment, workloadFields...)
	replicaSetView  = framework.NewView(slimReplicaSet, workloadFields...)
	controllerView  = framework.NewView(slimReplicationController, workloadFields...)
	statefulSetView = framework.NewView(slimStatefulSet, workloadFields...)
	daemonSetView   = framework.NewView(slimDaemonSet, workloadFields...)
	jobView         = framework.NewView(slimJob, workloadFields...)
	revisionView    = framework.NewView(slimRevision, "metadata.labels", "metadata.ownerReferences", "revision")
	customView      = framework.NewView(slimCustom)
)

// source says how to watch one kind of workload.
type source struct {
	apiVersion, name string
	kind             kind
	view             framework.View[spec]
	// between are the views of what stands between the workload and its pods.
	between []framework.View[spec]
}

func sourceOf(apiVersion, name string) (source, error) {
	if name == "" {
		return source{}, errors.New("kind is required, such as Deployment")
	}
	for _, s := range []source{
		{"apps/v1", "Deployment", deployment, deploymentView, []framework.View[spec]{replicaSetView}},
		{"apps/v1", "ReplicaSet", replicaSet, replicaSetView, nil},
		{"v1", "ReplicationController", replicaSet, controllerView, nil},
		{"apps/v1", "StatefulSet", statefulSet, statefulSetView, nil},
		{"apps/v1", "DaemonSet", daemonSet, daemonSetView, []framework.View[spec]{revisionView}},
		{"batch/v1", "Job", job, jobView, nil},
	} {
		if strings.EqualFold(s.name, name) && cmp.Or(apiVersion, s.apiVersion) == s.apiVersion {
			return s, nil
		}
	}
	if apiVersion == "" {
		return source{}, fmt.Errorf("kind %q needs an apiVersion: only Deployment, ReplicaSet, ReplicationController, StatefulSet, DaemonSet and Job do not", name)
	}
	if !strings.Contains(apiVersion, "/") {
		return source{}, fmt.Errorf("%s of apiVersion %s is not a workload: an apiVersion is GROUP/VERSION, such as apps/v1", name, apiVersion)
	}
	return source{apiVersion, name, custom, customView, []framework.View[spec]{deploymentView, replicaSetView, statefulSetView}}, nil
}

func newSpec(k kind, meta metav1.Object, observedGeneration int64, template *corev1.PodTemplateSpec) spec {
	return spec{
		kind:       k,
		owner:      podview.OwnerOf(meta).UID,
		generation: meta.GetGeneration(),
		observed:   observedGeneration >= meta.GetGeneration(),
		deleting:   meta.GetDeletionTimestamp() != nil,
		template:   digest(template),
	}
}

// digest is equal for a Deployment's template and that of its current ReplicaSet.
func digest(template *corev1.PodTemplateSpec) uint64 {
	if template == nil {
		return 0
	}
	bare := *template
	bare.Labels = maps.Clone(bare.Labels)
	delete(bare.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	data, _ := bare.Marshal() // fails only for a buffer of the wrong size
	return hashOf(data)
}

func hashOf(data []byte) uint64 {
	hash := fnv.New64a()
	hash.Write(data)
	return hash.Sum64()
}

// selectorText gives "", which selects every pod, where it cannot do better.
func selectorText(selector *metav1.LabelSelector) string {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return ""
	}
	return parsed.String()
}

// Replicas is spec.replicas with its default.
func Replicas(replicas *int32) int { return int(ptr.Deref(replicas, 1)) }

func allEqual(want int, counts ...int32) bool {
	for _, count := range counts {
		if int(count) != want {
			return false
		}
	}
	return true
}

func slimDeployment(d *appsv1.Deployment) spec {
	s := newSpec(deployment, d, d.Status.ObservedGeneration, &d.Spec.Template)
	s.selector, s.desired = selectorText(d.Spec.Selector), Replicas(d.Spec.Replicas)
	s.revision, s.updated = podview.Intern(d.Annotations[revisionAnnotation]), int(d.Status.UpdatedReplicas)
	s.settled = allEqual(s.desired, d.Status.Replicas, d.Status.UpdatedReplicas, d.Status.AvailableReplicas)
	if d.Spec.Paused {
		s.hint = "the rollout is paused"
	}
	for _, c := range d.Status.Conditions {
		switch {
		case c.Type == appsv1.DeploymentProgressing && c.Reason == "ProgressDeadlineExceeded":
			s.failure = c.Reason + ": " + c.Message
		case c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue:
			s.hint = c.Reason + ": " + c.Message
		}
	}
	return s
}

func slimReplicaSet(r *appsv1.ReplicaSet) spec {
	s := newSpec(replicaSet, r, r.Status.ObservedGeneration, &r.Spec.Template)
	s.selector, s.desired = selectorText(r.Spec.Selector), Replicas(r.Spec.Replicas)
	s.revision = podview.Intern(r.Annotations[revisionAnnotation])
	s.settled = allEqual(s.desired, r.Status.Replicas, r.Status.AvailableReplicas)
	for _, c := range r.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue {
			s.hint = c.Reason + ": " + c.Message
		}
	}
	return s
}

func slimReplicationController(r *corev1.ReplicationController) spec {
	s := newSpec(replicaSet, r, r.Status.ObservedGeneration, r.Spec.Template)
	s.selector, s.desired = labels.Set(r.Spec.Selector).String(), Replicas(r.Spec.Replicas)
	s.settled = allEqual(s.desired, r.Status.Replicas, r.Status.AvailableReplicas)
	for _, c := range r.Status.Conditions {
		if c.Type == corev1.ReplicationControllerReplicaFailure && c.Status == corev1.ConditionTrue {
			s.hint = c.Reason + ": " + c.Message
		}
	}
	return s
}

const onDeleteHint = "with the OnDelete strategy, pods are updated only when they are deleted"

func slimStatefulSet(set *appsv1.StatefulSet) spec {
	s := newSpec(statefulSet, set, set.Status.ObservedGeneration, &set.Spec.Template)
	s.selector, s.desired = selectorText(set.Spec.Selector), Replicas(set.Spec.Replicas)
	s.revision = podview.Intern(set.Status.UpdateRevision)
	if rolling := set.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		s.partition = min(int(ptr.Deref(rolling.Partition, 0)), s.desired)
	}
	updated := int(set.Status.UpdatedReplicas) >= s.desired-s.partition
	s.settled = updated && allEqual(s.desired, set.Status.Replicas, set.Status.ReadyReplicas)
	if !updated && set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		s.hint = onDeleteHint
	}
	return s
}

func slimDaemonSet(d *appsv1.DaemonSet) spec {
	s := newSpec(daemonSet, d, d.Status.ObservedGeneration, &d.Spec.Template)
	s.selector, s.desired = selectorText(d.Spec.Selector), int(d.Status.DesiredNumberScheduled)
	s.placement = NewPlacement(&d.Spec.Template.Spec)
	s.settled = allEqual(s.desired, d.Status.UpdatedNumberScheduled, d.Status.NumberAvailable)
	if int(d.Status.UpdatedNumberScheduled) < s.desired && d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		s.hint = onDeleteHint
	}
	return s
}

// JobPods is how many active pods a Job wants.
func JobPods(j *batchv1.Job) int {
	parallelism := Replicas(j.Spec.Parallelism)
	switch {
	case ptr.Deref(j.Spec.Suspend, false), jobCondition(j, batchv1.JobComplete, batchv1.JobFailed) != nil:
		return 0
	case j.Spec.Completions != nil:
		return max(min(parallelism, int(*j.Spec.Completions-j.Status.Succeeded)), 0)
	case j.Status.Succeeded > 0:
		return min(parallelism, int(j.Status.Active))
	default:
		return parallelism
	}
}

func jobCondition(j *batchv1.Job, types ...batchv1.JobConditionType) *batchv1.JobCondition {
	for _, want := range types {
		for i, c := range j.Status.Conditions {
			if c.Type == want && c.Status == corev1.ConditionTrue {
				return &j.Status.Conditions[i]
			}
		}
	}
	return nil
}

func slimJob(j *batchv1.Job) spec {
	s := newSpec(job, j, j.Generation, &j.Spec.Template) // a Job's status names no generation
	s.selector, s.desired = selectorText(j.Spec.Selector), JobPods(j)
	idle := ptr.Deref(j.Spec.Suspend, false) || Replicas(j.Spec.Parallelism) == 0
	switch c := jobCondition(j, batchv1.JobFailed, batchv1.JobComplete, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet); {
	case c == nil:
		s.settled = s.desired > 0 || idle
	case c.Type == batchv1.JobFailed:
		s.failure = "the Job failed: " + c.Reason + ": " + c.Message
	case c.Type == batchv1.JobComplete:
		s.settled = true
	default:
		s.hint = string(c.Type) + ": " + c.Message
	}
	return s
}

func slimRevision(r *appsv1.ControllerRevision) spec {
	return spec{
		kind: controllerRevision, owner: podview.OwnerOf(r).UID, ordinal: r.Revision,
		revision: podview.Intern(r.Labels[appsv1.ControllerRevisionHashLabelKey]),
	}
}

func slimCustom(u *unstructured.Unstructured) spec {
	s := newSpec(custom, u, observedGenerationOf(u), nil)
	s.settled, s.desired = true, -1
	if template, found, _ := unstructured.NestedFieldNoCopy(u.Object, "spec", "template"); found {
		data, _ := json.Marshal(template) // it came from JSON
		s.template = hashOf(data)
	}
	if replicas, found, _ := unstructured.NestedInt64(u.Object, "spec", "replicas"); found {
		s.desired = int(replicas)
	}
	return s
}

// observedGenerationOf reads the status, then its conditions. An object that names none is taken at its word.
func observedGenerationOf(u *unstructured.Unstructured) int64 {
	if observed, found, _ := unstructured.NestedInt64(u.Object, "status", "observedGeneration"); found {
		return observed
	}
	field, _, _ := unstructured.NestedFieldNoCopy(u.Object, "status", "conditions")
	conditions, _ := field.([]any)
	var newest int64
	for _, item := range conditions {
		condition, _ := item.(map[string]any)
		observed, _ := condition["observedGeneration"].(int64)
		newest = max(newest, observed)
	}
	return cmp.Or(newest, u.GetGeneration())
}
