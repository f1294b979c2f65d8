// Package podview is the one slim view of a pod that the built-in measurements use, so that they share streams.
// A record holds no map and no slice: what repeats between pods is interned, and records can be compared with ==.
package podview

import (
	"net/netip"
	"unique"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	netutils "k8s.io/utils/net"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

// View is the view to watch pods with. Its identity is what lets subscriptions share a stream.
var View = framework.NewView(Slim,
	"metadata.labels", "metadata.ownerReferences", "metadata.deletionTimestamp",
	"spec.nodeName", "spec.hostname", "spec.subdomain",
	"spec.containers.ports", "spec.initContainers.ports", "spec.initContainers.restartPolicy",
	"spec.volumes.emptyDir", "spec.volumes.configMap.defaultMode", "spec.volumes.secret.defaultMode",
	"spec.volumes.downwardAPI.defaultMode", "spec.volumes.projected.defaultMode",
	"status.phase", "status.reason", "status.message", "status.podIP", "status.podIPs",
	"status.conditions.type", "status.conditions.status", "status.conditions.reason", "status.conditions.message",
	"status.containerStatuses.restartCount", "status.containerStatuses.state.waiting",
	"status.initContainerStatuses.restartCount", "status.initContainerStatuses.state.waiting",
)

// Change and Object spell the framework's types for this view.
type (
	Change = fold.Change[Pod]
	Object = framework.Object[Pod]
)

// Phase is a pod's status.phase.
type Phase uint8

// The phases. A pod with no phase is Pending.
const (
	Pending Phase = iota
	Running
	Succeeded
	Failed
	Unknown
)

// Pod is what is kept of a pod.
type Pod struct {
	Labels Labels
	Ports  Ports

	Node, Hostname, Subdomain Text
	// Revision is the pod-template-hash or controller-revision-hash label.
	Revision Text
	trouble  Text
	owner    unique.Handle[Owner]

	// These are the first address of each family, or zero. As netip.Addr they would take 48 bytes.
	ipv6 [16]byte
	ipv4 [4]byte

	// Restarts sums the restart counts of all containers.
	Restarts int32
	Phase    Phase
	// Ready is the Ready condition alone: it can hold for a terminating pod.
	Ready, Terminating bool
	// Stateful marks a pod with a volume other than emptyDir, configMap, secret, downwardAPI and projected.
	Stateful bool
}

// Owner names the object that a pod belongs to.
type Owner struct {
	UID                    Text
	APIVersion, Kind, Name string
}

// OwnerOf returns the controller, or else the first owner. With no owner the UID is empty.
func OwnerOf(object metav1.Object) Owner {
	ref := metav1.GetControllerOfNoCopy(object)
	if ref == nil {
		refs := object.GetOwnerReferences()
		if len(refs) == 0 {
			return Owner{}
		}
		ref = &refs[0]
	}
	return Owner{UID: Intern(string(ref.UID)), APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name}
}

// Owner returns the pod's owner, as [OwnerOf] found it.
func (p *Pod) Owner() Owner {
	if p.owner == (unique.Handle[Owner]{}) {
		return Owner{}
	}
	return p.owner.Value()
}

// Finished reports whether the pod has Succeeded or Failed.
func (p *Pod) Finished() bool { return p.Phase == Succeeded || p.Phase == Failed }

// Available reports whether the pod is Running, Ready and not terminating.
func (p *Pod) Available() bool { return p.Ready && p.Phase == Running && !p.Terminating }

// Slim makes the record of a pod.
func Slim(pod *corev1.Pod) Pod {
	p := Pod{
		Labels:      NewLabels(pod.Labels),
		Ports:       namedPorts(&pod.Spec),
		Node:        Intern(pod.Spec.NodeName),
		Hostname:    Intern(pod.Spec.Hostname),
		Subdomain:   Intern(pod.Spec.Subdomain),
		Phase:       phaseOf(pod.Status.Phase),
		Terminating: pod.DeletionTimestamp != nil,
		Stateful:    stateful(pod.Spec.Volumes),
	}
	if owner := OwnerOf(pod); !owner.UID.Empty() {
		p.owner = unique.Make(owner)
	}
	revision, ok := pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	if !ok {
		revision = pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	}
	p.Revision = Intern(revision)

	for _, ip := range pod.Status.PodIPs {
		p.addIP(ip.IP)
	}
	if len(pod.Status.PodIPs) == 0 && pod.Status.PodIP != "" {
		p.addIP(pod.Status.PodIP)
	}
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == corev1.PodReady {
			p.Ready = c.Status == corev1.ConditionTrue
		}
	}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			p.Restarts += statuses[i].RestartCount
		}
	}
	if !p.Ready {
		p.trouble = Intern(troubleOf(&pod.Status))
	}
	return p
}

func (p *Pod) addIP(text string) {
	ip, err := netip.ParseAddr(text)
	if err != nil {
		// Older API servers accept leading zeros.
		ip, _ = netip.AddrFromSlice(netutils.ParseIPSloppy(text))
	}
	ip = ip.Unmap()
	switch {
	case ip.Is4() && !p.IPv4().IsValid():
		p.ipv4 = ip.As4()
	case ip.Is6() && !p.IPv6().IsValid():
		p.ipv6 = ip.As16()
	}
}

// IPv4 returns the pod's first such address. A missing one is not valid.
func (p *Pod) IPv4() netip.Addr { return specified(netip.AddrFrom4(p.ipv4)) }

// IPv6 is like [Pod.IPv4].
func (p *Pod) IPv6() netip.Addr { return specified(netip.AddrFrom16(p.ipv6)) }

func specified(ip netip.Addr) netip.Addr {
	if ip.IsUnspecified() {
		return netip.Addr{}
	}
	return ip
}

func phaseOf(phase corev1.PodPhase) Phase {
	switch phase {
	case corev1.PodPending, "":
		return Pending
	case corev1.PodRunning:
		return Running
	case corev1.PodSucceeded:
		return Succeeded
	case corev1.PodFailed:
		return Failed
	default:
		return Unknown
	}
}

func stateful(volumes []corev1.Volume) bool {
	for i := range volumes {
		v := &volumes[i]
		if v.EmptyDir == nil && v.ConfigMap == nil && v.Secret == nil && v.DownwardAPI == nil && v.Projected == nil {
			return true
		}
	}
	return false
}

// Text is an interned string: one word, compared in one step. The zero value is the empty string.
type Text struct{ handle unique.Handle[string] }

// Intern returns the Text of s.
func Intern(s string) Text {
	if s == "" {
		return Text{}
	}
	return Text{unique.Make(s)}
}

// Empty reports whether the text is "".
func (t Text) Empty() bool { return t == Text{} }

func (t Text) String() string {
	if t.Empty() {
		return ""
	}
	return t.handle.Value()
}
