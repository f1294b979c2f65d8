package operator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework/processes"
)

// The roles that a port can have. Each is also the name of the first port that has the role.
const (
	metricsRole = "metrics"
	healthRole  = "health"
	webhookRole = "webhook"
)

// defaultWebhookPort is controller-runtime's.
const defaultWebhookPort = 9443

// roleOf returns the role that the name of a setting or a port suggests, or nothing.
func roleOf(name string) string {
	switch words := squashed(name); {
	case containsAny(words, "export", "otlp", "push", "service"): // these name a server elsewhere
		return ""
	case strings.Contains(words, "metric"):
		return metricsRole
	case containsAny(words, "health", "probe", "readiness", "liveness"):
		return healthRole
	case strings.Contains(words, "webhook"):
		return webhookRole
	}
	return ""
}

// port is an entry of the process step's ports.
type port struct {
	name string
	// inPod is the port's number in the pod, or zero if that is not known.
	inPod int
	// isFixed says that no setting was found that would move the port.
	isFixed bool
}

type ports []*port

func (all ports) named(name string) *port {
	return all.find(func(p *port) bool { return p.name == name })
}

func (all ports) numbered(inPod int) *port {
	return all.find(func(p *port) bool { return inPod != 0 && p.inPod == inPod })
}

func (all ports) find(matches func(*port) bool) *port {
	if at := slices.IndexFunc(all, matches); at >= 0 {
		return all[at]
	}
	return nil
}

// add returns the port with a number, and adds it if there is none.
func (all *ports) add(name string, inPod int, isFixed bool) *port {
	if known := all.numbered(inPod); known != nil {
		return known
	}
	added := &port{unusedName(name, func(name string) bool { return all.named(name) != nil }), inPod, isFixed}
	*all = append(*all, added)
	return added
}

// move returns the reference to the free port that takes the place of one in the pod.
func (all *ports) move(name string, inPod int) string {
	return reference("PORT_" + variableName(all.add(name, inPod, false).name))
}

// Ports is the process step's list.
func (p *process) Ports() (entries []string) {
	for _, port := range p.ports {
		if port.isFixed {
			entries = append(entries, fmt.Sprintf("%s=%d", port.name, port.inPod))
		} else {
			entries = append(entries, port.name)
		}
	}
	return entries
}

// movePort names a port after its role, which the manifests may show where its setting's name does not.
func (p *process) movePort(role string, inPod int) string {
	probed, _ := p.probe()
	switch {
	case role == "" && inPod == p.declaredMetricsPort():
		role = metricsRole
	case inPod == p.webhookTarget:
		role = webhookRole
	case role == "" && inPod == probed:
		role = healthRole
	}
	return p.ports.move(cmp.Or(role, fmt.Sprintf("listener-%d", inPod)), inPod)
}

// listensOn reports whether the manifests show that the container has a port.
func (p *process) listensOn(number int) bool {
	probed, _ := p.probe()
	isDeclared := slices.ContainsFunc(p.container.Ports, func(port corev1.ContainerPort) bool { return int(port.ContainerPort) == number })
	return isDeclared || number == probed || number == p.webhookTarget || p.ports.numbered(number) != nil
}

// probe returns the port that the kubelet probes, or zero, and the path if the probe speaks plain HTTP.
func (p *process) probe() (number int, path string) {
	probe := cmp.Or(p.container.ReadinessProbe, p.container.LivenessProbe, &corev1.Probe{})
	switch {
	case probe.TCPSocket != nil:
		return p.portNumber(probe.TCPSocket.Port), ""
	case probe.HTTPGet == nil:
		return 0, ""
	case probe.HTTPGet.Scheme == corev1.URISchemeHTTPS:
		return p.portNumber(probe.HTTPGet.Port), ""
	}
	return p.portNumber(probe.HTTPGet.Port), "/" + strings.TrimPrefix(probe.HTTPGet.Path, "/")
}

// portFor returns the port that a number in the pod has become. If no setting has moved it, it stays as it is.
func (p *process) portFor(role string, inPod int) *port {
	if found := cmp.Or(p.ports.numbered(inPod), p.ports.named(role)); found != nil || inPod == 0 {
		return found
	}
	return p.ports.add(role, inPod, true)
}

// choosePorts finds the ports for the webhooks, the readiness probe and the metrics, once all settings have been adapted.
func (p *process) choosePorts() {
	if len(p.Webhooks) > 0 {
		p.WebhookPort = p.portFor(webhookRole, p.webhookTarget).name
	}
	probed, path := p.probe()
	role := healthRole
	if path == "/metrics" {
		role = metricsRole
	}
	if port := cmp.Or(p.portFor(role, probed), p.ports.named(p.WebhookPort), p.ports.named(metricsRole)); port != nil {
		p.Ready = &processes.Probe{Port: port.name, Path: path}
	}
	if !p.usesControllerRuntime() {
		return
	}
	if port := cmp.Or(p.ports.named(metricsRole), p.portFor(metricsRole, p.declaredMetricsPort())); port != nil {
		p.MetricsPort = port.name
	}
}

// declaredMetricsPort returns zero unless one of the container's ports is named for metrics.
func (p *process) declaredMetricsPort() int {
	for _, port := range p.container.Ports {
		if roleOf(port.Name) == metricsRole {
			return int(port.ContainerPort)
		}
	}
	return 0
}

// usesControllerRuntime goes by the source, or else by the names that kubebuilder gives to settings.
func (p *process) usesControllerRuntime() bool {
	if p.source != nil && p.drafter.project.usesControllerRuntime(p.source) {
		return true
	}
	flags := flagNames(p.Args)
	return p.hasManagerConfig || slices.Contains(flags, "metrics-bind-address") || p.source == nil && slices.Contains(flags, "metrics-addr")
}
