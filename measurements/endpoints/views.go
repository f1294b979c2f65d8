package endpoints

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

// legacyCapacity is where the controller cuts an Endpoints object.
const legacyCapacity = 1000

var (
	serviceView = framework.NewView(slimService, "metadata.creationTimestamp", "metadata.deletionTimestamp",
		"spec.type", "spec.selector", "spec.ports", "spec.clusterIP", "spec.ipFamilies", "spec.publishNotReadyAddresses")
	sliceView = framework.NewView(slimSlice, "metadata.labels", "metadata.annotations", "addressType", "ports",
		"endpoints.addresses", "endpoints.conditions", "endpoints.hostname", "endpoints.nodeName", "endpoints.targetRef")
	legacyView    = framework.NewView(slimLegacy, "metadata.annotations", "subsets")
	namespaceView = framework.NewView(func(n *corev1.Namespace) bool { return n.DeletionTimestamp != nil }, "metadata.deletionTimestamp")
	nodeView      = framework.NewView(func(*corev1.Node) struct{} { return struct{}{} }, "metadata.name")
)

// endpointAPI is one of the APIs in which a pod has to be published.
type endpointAPI uint8

const (
	slicesV4 endpointAPI = iota
	slicesV6
	legacy
	noAPI
)

func (t endpointAPI) String() string {
	return [...]string{"EndpointSlices", "IPv6 EndpointSlices", "Endpoints"}[t]
}

type servicePort struct {
	name, appProtocol string
	protocol          corev1.Protocol
	targetName        string
}

// serviceSpec is what decides a Service's endpoints.
type serviceSpec struct {
	// managed is false where no controller makes endpoints from pods.
	managed, publishNotReady, portless bool
	selector                           podview.Labels
	// families are the address families of the slices. Legacy Endpoints have the first only.
	families []endpointAPI
	// numbered is the hash of the ports that are the same for every pod.
	numbered    uint32
	hasNumbered bool
	named       []servicePort
	created     int64
}

func (s *serviceSpec) equal(o *serviceSpec) bool {
	return s.managed == o.managed && s.publishNotReady == o.publishNotReady && s.portless == o.portless &&
		s.selector == o.selector && s.numbered == o.numbered && slices.Equal(s.families, o.families) && slices.Equal(s.named, o.named)
}

func slimService(service *corev1.Service) serviceSpec {
	spec := &service.Spec
	if spec.Type == corev1.ServiceTypeExternalName || len(spec.Selector) == 0 || service.DeletionTimestamp != nil {
		return serviceSpec{}
	}
	s := serviceSpec{
		managed: true, publishNotReady: spec.PublishNotReadyAddresses, selector: podview.NewLabels(spec.Selector),
		portless: len(spec.Ports) == 0 && spec.ClusterIP == corev1.ClusterIPNone, created: service.CreationTimestamp.Unix(),
	}
	for _, family := range spec.IPFamilies {
		s.families = append(s.families, sliceAPI(family == corev1.IPv6Protocol))
	}
	if len(s.families) == 0 {
		s.families = []endpointAPI{sliceAPI(strings.Contains(spec.ClusterIP, ":"))}
	}
	for _, port := range spec.Ports {
		appProtocol := ptr.Deref(port.AppProtocol, "")
		if port.TargetPort.Type == intstr.String {
			s.named = append(s.named, servicePort{port.Name, appProtocol, port.Protocol, port.TargetPort.StrVal})
			continue
		}
		s.numbered += portHash(port.Name, port.Protocol, appProtocol, cmp.Or(port.TargetPort.IntVal, port.Port))
		s.hasNumbered = true
	}
	return s
}

func sliceAPI(v6 bool) endpointAPI {
	if v6 {
		return slicesV6
	}
	return slicesV4
}

type slice struct {
	table
	service string
	manager podview.Text
	api     endpointAPI
	// trigger is the controller's last-change-trigger-time in Unix nanoseconds, or 0.
	trigger int64
}

func slimSlice(object *discoveryv1.EndpointSlice) slice {
	s := slice{
		service: object.Labels[discoveryv1.LabelServiceName], manager: podview.Intern(object.Labels[discoveryv1.LabelManagedBy]),
		api: sliceAPI(object.AddressType == discoveryv1.AddressTypeIPv6),
	}
	if object.AddressType == discoveryv1.AddressTypeFQDN {
		return slice{api: noAPI}
	}
	if text := object.Annotations[corev1.EndpointsLastChangeTriggerTime]; text != "" {
		if at, err := time.Parse(time.RFC3339Nano, text); err == nil {
			s.trigger = at.UnixNano()
		}
	}
	var ports uint32
	for _, port := range object.Ports {
		name, protocol := ptr.Deref(port.Name, ""), ptr.Deref(port.Protocol, "")
		ports += portHash(name, protocol, ptr.Deref(port.AppProtocol, ""), ptr.Deref(port.Port, 0))
	}
	s.rows = make([]endpoint, 0, len(object.Endpoints))
	names := make([]string, 0, 100)
	for i := range object.Endpoints {
		e := &object.Endpoints[i]
		if len(e.Addresses) == 0 {
			continue
		}
		state := ready.when(ptr.Deref(e.Conditions.Ready, true)) | serving.when(ptr.Deref(e.Conditions.Serving, true)) |
			terminating.when(ptr.Deref(e.Conditions.Terminating, false))
		row, name := newRow(e.Addresses[0], e.TargetRef, placeHash(ptr.Deref(e.NodeName, ""), ptr.Deref(e.Hostname, "")), state)
		row.ports = ports
		s.rows = append(s.rows, row)
		names = append(names, name)
	}
	slices.SortFunc(s.rows, compareEndpoints)
	s.names = strings.Join(names, "\n")
	return s
}

func newRow(address string, target *corev1.ObjectReference, place uint32, state conditions) (endpoint, string) {
	row := endpoint{endpointState: endpointState{address: parseAddress(address), place: place, conditions: present | state}}
	if target != nil {
		row.uid = uidHash(string(target.UID))
	}
	name := targetName(target, row.address)
	row.key = hash(name)
	return row, name
}

// legacyEndpoints is an Endpoints object as a set: an address that is in several subsets is one row with all their ports.
type legacyEndpoints struct {
	table
	truncated bool
	// digest is never 0, which stands for no object.
	digest uint64
}

//nolint:staticcheck // Endpoints are deprecated, and still what many consumers read.
func slimLegacy(object *corev1.Endpoints) legacyEndpoints {
	count := 0
	for i := range object.Subsets {
		count += len(object.Subsets[i].Addresses) + len(object.Subsets[i].NotReadyAddresses)
	}
	rows, names := make([]endpoint, 0, count), make([]string, 0, 100)
	portsOf := make([][]uint32, len(object.Subsets))
	for i, subset := range object.Subsets {
		for _, port := range subset.Ports {
			portsOf[i] = append(portsOf[i], portHash(port.Name, port.Protocol, ptr.Deref(port.AppProtocol, ""), port.Port))
		}
		add := func(addresses []corev1.EndpointAddress, state conditions) {
			for j := range addresses {
				a := &addresses[j]
				row, name := newRow(a.IP, a.TargetRef, placeHash(ptr.Deref(a.NodeName, ""), a.Hostname), state)
				row.ports = uint32(i) // the subset, until the rows are merged
				rows = append(rows, row)
				names = append(names, name)
			}
		}
		add(subset.Addresses, ready)
		add(subset.NotReadyAddresses, 0)
	}
	slices.SortFunc(rows, compareEndpoints)

	l := legacyEndpoints{
		table:     table{rows: mergeSubsets(rows, portsOf), names: strings.Join(names, "\n")},
		truncated: object.Annotations[corev1.EndpointsOverCapacity] == "truncated" && count >= legacyCapacity,
	}
	for _, row := range l.rows {
		l.digest += mix(row.key, row.digest())
	}
	l.digest |= 1
	return l
}

// mergeSubsets makes one row of each address, with the ports of all of its subsets, and does so in place.
// The rows must be sorted, and the ports field of each must hold its subset's index in portsOf.
func mergeSubsets(rows []endpoint, portsOf [][]uint32) []endpoint {
	merged := rows[:0]
	var ports []uint32
	for i := 0; i < len(rows); {
		row := rows[i]
		for ports = ports[:0]; i < len(rows) && compareEndpoints(rows[i], row) == 0; i++ {
			ports = append(ports, portsOf[rows[i].ports]...)
		}
		slices.Sort(ports)
		row.ports = 0
		for _, port := range slices.Compact(ports) {
			row.ports += port
		}
		merged = append(merged, row)
	}
	return merged
}
