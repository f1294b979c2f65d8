// Package workloads follows workloads and the pods that they own, and knows when each has what it asks for.
// It serves ReplicaExpectations and ClusterLoader2's waits.
package workloads

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/measurements/internal/status"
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
	owner    podview.Owner
	selector string
	// desired is the count that the object itself asks for, or -1 if it names none.
	desired    int
	generation int64
	// observed is whether the status is of this generation, and settled whether the status says that all is done.
	observed, settled bool
	deleting          bool
	minReadySeconds   int32
	// template is the digest of the pod template, or 0 if there is none.
	template uint64
	// revision is the hash of a ControllerRevision, or the revision annotation of a Deployment and its ReplicaSets.
	revision podview.Text
	// ordinal orders ControllerRevisions.
	ordinal int64
	// updated is how many pods the status calls up to date.
	updated int
	// served is how many nodes a DaemonSet's status calls both up to date and available.
	served   int
	ordinals ordinals
	// failure is why the controller has given up, or is bound to.
	failure string
	// hint is what else may hold the workload up.
	hint string
	// undatable marks a status that does not tell which generation it is of. The hint says why.
	undatable bool
	placement *Placement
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

// kindInfo says how to watch one kind of workload.
type kindInfo struct {
	apiVersion, name string
	kind             kind
	view             framework.View[spec]
	// intermediates are the views of what stands between the workload and its pods.
	intermediates []framework.View[spec]
}

func kindInfoOf(apiVersion, name string) (kindInfo, error) {
	if name == "" {
		return kindInfo{}, errors.New("kind is required, such as Deployment")
	}
	for _, builtIn := range []kindInfo{
		{"apps/v1", "Deployment", deployment, deploymentView, []framework.View[spec]{replicaSetView}},
		{"apps/v1", "ReplicaSet", replicaSet, replicaSetView, nil},
		{"v1", "ReplicationController", replicaSet, controllerView, nil},
		{"apps/v1", "StatefulSet", statefulSet, statefulSetView, nil},
		{"apps/v1", "DaemonSet", daemonSet, daemonSetView, []framework.View[spec]{revisionView}},
		{"batch/v1", "Job", job, jobView, nil},
	} {
		if strings.EqualFold(builtIn.name, name) && (apiVersion == "" || apiVersion == builtIn.apiVersion) {
			return builtIn, nil
		}
	}
	if apiVersion == "" {
		return kindInfo{}, fmt.Errorf("kind %q needs an apiVersion: "+
			"only Deployment, ReplicaSet, ReplicationController, StatefulSet, DaemonSet and Job do not", name)
	}
	if !strings.Contains(apiVersion, "/") {
		return kindInfo{}, fmt.Errorf("%s of apiVersion %s is not a workload: an apiVersion is GROUP/VERSION, such as apps/v1",
			name, apiVersion)
	}
	return kindInfo{apiVersion, name, custom, customView, []framework.View[spec]{deploymentView, replicaSetView, statefulSetView}}, nil
}

// mayOwnPodsThrough reports whether a pod whose own owner is of a kind can belong to such a workload.
func (k *kindInfo) mayOwnPodsThrough(ownerKind string) bool {
	return k.kind == custom || ownerKind == k.name || k.kind == deployment && ownerKind == "ReplicaSet"
}

func newSpec(k kind, meta metav1.Object, observedGeneration int64, template *corev1.PodTemplateSpec) spec {
	return spec{
		kind:       k,
		owner:      podview.OwnerOf(meta),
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
	s.selector = selectorText(d.Spec.Selector)
	s.desired = Replicas(d.Spec.Replicas)
	s.revision = podview.Intern(d.Annotations[revisionAnnotation])
	s.updated = int(d.Status.UpdatedReplicas)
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
	s.minReadySeconds = r.Spec.MinReadySeconds
	s.selector = selectorText(r.Spec.Selector)
	s.desired = Replicas(r.Spec.Replicas)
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
	s.minReadySeconds = r.Spec.MinReadySeconds
	s.selector = labels.Set(r.Spec.Selector).String()
	s.desired = Replicas(r.Spec.Replicas)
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
	s.minReadySeconds = set.Spec.MinReadySeconds
	s.selector = selectorText(set.Spec.Selector)
	s.desired = Replicas(set.Spec.Replicas)
	first := int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	partition := 0
	if rolling := set.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		partition = min(int(ptr.Deref(rolling.Partition, 0)), s.desired)
	}
	s.ordinals = ordinals{first, first + partition, first + s.desired, podview.Intern(set.Status.UpdateRevision)}
	updated := int(set.Status.UpdatedReplicas) >= s.desired-partition
	available := set.Spec.MinReadySeconds == 0 || int(set.Status.AvailableReplicas) == s.desired
	s.settled = updated && available && allEqual(s.desired, set.Status.Replicas, set.Status.ReadyReplicas)
	if !updated && set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		s.hint = onDeleteHint
	}
	return s
}

func slimDaemonSet(d *appsv1.DaemonSet) spec {
	s := newSpec(daemonSet, d, d.Status.ObservedGeneration, &d.Spec.Template)
	s.minReadySeconds = d.Spec.MinReadySeconds
	s.selector = selectorText(d.Spec.Selector)
	s.desired = int(d.Status.DesiredNumberScheduled)
	s.placement = NewPlacement(&d.Spec.Template.Spec)
	// The controller does not look again when a node gets a NoSchedule taint, so the status may count nodes
	// that are no longer desired. owner.settled therefore compares served with the nodes themselves.
	s.served = int(min(d.Status.UpdatedNumberScheduled, d.Status.NumberAvailable))
	s.settled = d.Spec.MinReadySeconds == 0 || d.Status.NumberAvailable == d.Status.NumberReady
	if int(d.Status.UpdatedNumberScheduled) < s.desired && d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		s.hint = onDeleteHint
	}
	return s
}

func slimRevision(r *appsv1.ControllerRevision) spec {
	return spec{
		kind: controllerRevision, owner: podview.OwnerOf(r), ordinal: r.Revision,
		revision: podview.Intern(r.Labels[appsv1.ControllerRevisionHashLabelKey]),
	}
}

func slimCustom(u *unstructured.Unstructured) spec {
	s := newSpec(custom, u, 0, nil)
	written := status.Read(u)
	s.observed, s.hint = written.Current()
	s.undatable = s.hint != ""
	s.settled = true
	s.desired = -1
	if template, found, _ := unstructured.NestedFieldNoCopy(u.Object, "spec", "template"); found {
		data, _ := json.Marshal(template) // it came from JSON
		s.template = hashOf(data)
	}
	if replicas, found, _ := unstructured.NestedInt64(u.Object, "spec", "replicas"); found {
		s.desired = int(replicas)
	}
	return s
}
