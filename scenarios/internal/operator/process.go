package operator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/plimsoll/plimsoll/framework/processes"
)

// process is the step that stands in for one container. The template reads the exported fields.
type process struct {
	Name    string
	Program program
	Args    []string
	// AskedArgs are further arguments that only the user can know.
	AskedArgs []*Question
	Env       map[string]string
	// AskedEnv are variables whose values are asked for, and AskedMaps are whole maps of variables.
	AskedEnv  map[string]*Question
	AskedMaps []*Question
	Files     map[string]string
	// EnvFrom and FilesFrom stay in the cluster, as they may be secret.
	EnvFrom, FilesFrom map[string]processes.Source

	Ready          *processes.Probe
	ServiceAccount string
	Webhooks       []string
	WebhookPort    string
	// MetricsPort is empty unless the process is known to serve controller-runtime's metrics.
	MetricsPort string

	drafter   *drafter
	workload  *workload
	container corev1.Container
	// executable is the program's path in the image, or empty if it is the image's entry point.
	executable string
	// source is nil if the program's source was not found.
	source *mainPackage
	ports  ports
	mounts []*mount
	// variables are the container's, as its own $(NAME) would give them.
	variables map[string]string
	// webhookTarget is the container's port that serves the webhooks.
	webhookTarget int
	// watched is a namespace to which the settings confine the operator.
	watched string
	// hasManagerConfig says that a mounted file has the keys of controller-runtime's manager.
	hasManagerConfig bool
}

func (d *drafter) newProcess(name string, w *workload) *process {
	p := &process{
		Name: name, drafter: d, workload: w, container: w.container(),
		Env: map[string]string{}, AskedEnv: map[string]*Question{}, Files: map[string]string{},
		EnvFrom: map[string]processes.Source{}, FilesFrom: map[string]processes.Source{}, variables: map[string]string{},
	}
	if w.account() != "default" || len(d.shipped.bindingsOf(w)) > 0 {
		p.ServiceAccount = p.inNamespace(w.account()).String()
	}
	p.fillPlaceholders()
	executable, arguments := p.commandLine()
	p.findProgram(executable, arguments)
	p.findServices()
	p.readMounts()
	p.readEnvironment()
	p.readArguments(arguments)
	p.placeFiles()
	p.addFlagsOfSource()
	p.choosePorts()
	p.askAboutUnnamedMounts()
	return p
}

func (p *process) inNamespace(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: p.drafter.shipped.namespaceOr(p.workload.Namespace), Name: name}
}

// MemoryLimit is the container's. It is never under 200Mi, as a process also counts the pages of its program, which a pod may drop.
func (p *process) MemoryLimit() string {
	limit, least := p.container.Resources.Limits.Memory(), resource.MustParse("200Mi")
	return fmt.Sprintf("%dMi", max(limit.Value(), least.Value())>>20)
}

// askForArgument asks for one more argument. An empty answer adds none.
func (p *process) askForArgument(name, what string) {
	p.AskedArgs = append(p.AskedArgs, p.drafter.ask(name, what+" (empty if none is needed)"))
}

// readArguments takes the forms --name=value, --name value and --name.
func (p *process) readArguments(arguments []string) {
	pendingFlag := ""
	for _, written := range arguments {
		argument := expandAsKubelet(written, p.variables)
		flag, value, hasValue := strings.Cut(argument, "=")
		isFlag := strings.HasPrefix(argument, "-") && !p.isSecretWithDash(pendingFlag, argument)
		switch {
		case isFlag && hasValue:
			argument = flag + "=" + p.conceal(flag, p.adapt(flag, value))
		case isFlag && p.mustBeOff(flag):
			argument += "=false"
		case !isFlag:
			argument = p.conceal(pendingFlag, p.adapt(pendingFlag, argument))
		}
		pendingFlag = ""
		if isFlag && !strings.Contains(argument, "=") {
			pendingFlag = argument
		}
		p.Args = append(p.Args, argument)
	}
}

// isSecretWithDash reports whether an argument that looks like a short flag may be the secret value of the long flag before it.
func (p *process) isSecretWithDash(flag, argument string) bool {
	return strings.HasPrefix(flag, "--") && !strings.HasPrefix(argument, "--") && p.isSecret(flag, argument)
}

// flagNames returns the flags among arguments, without their dashes.
func flagNames(arguments []string) (names []string) {
	for _, argument := range arguments {
		if flag, _, _ := strings.Cut(argument, "="); strings.HasPrefix(flag, "-") {
			names = append(names, strings.TrimLeft(flag, "-"))
		}
	}
	return names
}

// findServices finds the webhooks and the aggregated APIs that the container serves.
func (p *process) findServices() {
	s, manager := p.drafter.shipped, p.workload
	if len(p.drafter.processes) > 0 {
		manager = p.drafter.processes[0].workload
	}
	for _, named := range s.webhooks {
		server, target := s.backend(named, manager)
		service := named.Namespace + "/" + named.Name
		if server == p.workload && !slices.Contains(p.Webhooks, service) {
			p.Webhooks = append(p.Webhooks, service)
			p.webhookTarget = cmp.Or(p.webhookTarget, p.portNumber(target), defaultWebhookPort)
		}
	}
	for _, api := range s.apiServices {
		if api.Spec.Service == nil {
			continue
		}
		if server, _ := s.backend(*api.Spec.Service, manager); server == p.workload {
			p.askForArgument("no aggregated API", "the argument that turns off the API "+api.Spec.Group+", which only a pod can serve")
			return
		}
	}
}

// portNumber returns zero for a name that the container lacks.
func (p *process) portNumber(port intstr.IntOrString) int {
	for _, declared := range p.container.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			return int(declared.ContainerPort)
		}
	}
	return port.IntValue()
}
