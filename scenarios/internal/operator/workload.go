package operator

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// workload is a Deployment, a StatefulSet or a DaemonSet.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct{ Template corev1.PodTemplateSpec }
	// path is that of the manifests which have it.
	path string
}

func (w *workload) pod() *corev1.PodSpec { return &w.Spec.Template.Spec }

func (w *workload) account() string {
	return cmp.Or(w.pod().ServiceAccountName, w.pod().DeprecatedServiceAccount, "default")
}

// container tells the operator's own container from its sidecars.
func (w *workload) container() corev1.Container {
	preferred := w.Spec.Template.Annotations["kubectl.kubernetes.io/default-container"]
	found := best(w.pod().Containers, func(c corev1.Container) int {
		isSidecar := containsAny(c.Name+" "+imageName(c), "proxy", "sidecar", "envoy", "exporter", "reloader", "fluent", "agent")
		return pointsIf(c.Name == preferred, 16) + pointsIf(hasManagerFlags(c), 8) + pointsIf(isManagerName(c.Name), 4) +
			pointsIf(isManagerName(strings.Join(c.Command, " ")+imageName(c)), 2) + pointsIf(!isSidecar, 3)
	})
	if len(found) == 0 {
		return corev1.Container{}
	}
	return found[0]
}

// imageName is a container's image without its registry, folders, tag and digest.
func imageName(c corev1.Container) string {
	image, _, _ := strings.Cut(c.Image, "@")
	name, _, _ := strings.Cut(path.Base(image), ":")
	return name
}

func isManagerName(name string) bool { return containsAny(name, "manager", "operator", "controller") }

func hasManagerFlags(c corev1.Container) bool {
	commandLine := strings.Join(slices.Concat(c.Command, c.Args), " ")
	return containsAny(commandLine, "leader-elect", "-metrics-bind-address", "-health-probe-bind-address")
}

// manager returns the workload that runs the controllers. If the manifests have none, it is a blank one.
func (s *shipped) manager(name string) (*workload, error) {
	if name != "" {
		at := slices.IndexFunc(s.workloads, func(w *workload) bool { return w.Name == name })
		if at < 0 {
			return nil, fmt.Errorf("the manifests have no workload %q%s", name, userfile.Hint(name, namesOf(s.workloads)))
		}
		return s.workloads[at], nil
	}
	switch found := best(s.workloads, s.managerScore); len(found) {
	case 0:
		return &workload{}, nil
	case 1:
		return found[0], nil
	default:
		return nil, fmt.Errorf("any of %s may be the manager: name one with --manager", strings.Join(namesOf(found), ", "))
	}
}

func (s *shipped) managerScore(w *workload) int {
	hasRights := slices.ContainsFunc(s.definitions, func(d *definition) bool {
		return len(s.grants(w, d.Spec.Group, d.Spec.Names.Plural)) > 0
	})
	container := w.container()
	// A name prefix such as shop-operator- is on every workload, so the end of the name says more.
	lastWord := w.Name[strings.LastIndex(w.Name, "-")+1:]
	return pointsIf(hasRights, 16) + pointsIf(!strings.Contains(w.Name, "webhook"), 8) + pointsIf(hasManagerFlags(container), 4) +
		pointsIf(isManagerName(lastWord), 3) + pointsIf(isManagerName(container.Name), 2) +
		pointsIf(w.Spec.Template.Labels["control-plane"] != "", 1)
}

func namesOf(workloads []*workload) (names []string) {
	for _, w := range workloads {
		names = append(names, w.Name)
	}
	return names
}

// backend returns the workload and the port behind a Service. A Service that selects no workload is taken for the manager's.
func (s *shipped) backend(named admissionv1.ServiceReference, manager *workload) (*workload, intstr.IntOrString) {
	at := slices.IndexFunc(s.services, func(service corev1.Service) bool {
		return service.Name == named.Name && s.namespaceOr(service.Namespace) == named.Namespace
	})
	if at < 0 {
		return manager, intstr.IntOrString{}
	}
	service := s.services[at].Spec
	var target intstr.IntOrString
	for _, port := range service.Ports {
		if port.Port == ptr.Deref(named.Port, 443) {
			target = cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
		}
	}
	for _, w := range slices.Concat([]*workload{manager}, s.workloads) {
		if labels.SelectorFromSet(service.Selector).Matches(labels.Set(w.Spec.Template.Labels)) {
			return w, target
		}
	}
	return manager, target
}

// otherWebhookServers returns the workloads beside the manager without which a webhook would have no answer.
func (s *shipped) otherWebhookServers(manager *workload) (servers []*workload) {
	for _, named := range s.webhooks {
		server, _ := s.backend(named, manager)
		if server != manager && !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	return servers
}
