package processes

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

const (
	maxReplicas = 100
	maxPorts    = 16

	defaultReadyTimeout = time.Minute

	restartNever, restartAlways = "never", "always"
)

// Spec describes a process. It is a scenario's `process` step.
type Spec struct {
	Name     string            `json:"name"               doc:"What measurements and faults call it. Required."`
	Command  []string          `json:"command"            doc:"The program and its arguments, run with no shell. $(NAME) is a variable of env, or KUBECONFIG, REPLICA, PORT_NAME, CERT_DIR or FILES_DIR. The program $(PLIMSOLL) is the executable that runs the scenario."`
	Env      map[string]string `json:"env,omitempty"      doc:"Environment variables, beside Plimsoll's own."`
	Files    map[string]string `json:"files,omitempty"    doc:"Files to write into $(FILES_DIR) for each replica, by relative path, such as a configuration that names its ports."`
	Replicas int               `json:"replicas,omitempty" default:"1" doc:"How many copies to run."`
	Ports    []string          `json:"ports,omitempty"    doc:"Names of free loopback ports to pick for each replica. NAME=NUMBER names a port that the program has fixed."`
	Ready    *Probe            `json:"ready,omitempty"    doc:"How to tell that a replica is ready. Default: a replica is ready once it has started."`
	Restart  string            `json:"restart,omitempty"  doc:"never: an exit that no fault caused fails the run. always: the replica is started again. Default: never."`

	EnvFrom   map[string]Source `json:"envFrom,omitempty"   doc:"More environment variables, each from a key of a Secret or a ConfigMap in the cluster."`
	FilesFrom map[string]Source `json:"filesFrom,omitempty" doc:"More files in $(FILES_DIR), each from a key of a Secret or a ConfigMap in the cluster."`

	ServiceAccount string   `json:"serviceAccount,omitempty" doc:"NAMESPACE/NAME of the account whose rights it has. Default: the run's own rights."`
	Webhook        *Webhook `json:"webhook,omitempty"        doc:"Sends a Service's admission and conversion webhooks to a ready replica. Local cluster only."`
}

// Probe tells when a replica is ready.
type Probe struct {
	Port    string        `json:"port"              doc:"One of ports. Required."`
	Path    string        `json:"path,omitempty"    doc:"An HTTP path that must answer with a status below 400. Default: the port only has to listen."`
	Timeout time.Duration `json:"timeout,omitempty" default:"1m" doc:"How long a replica may take."`
}

// Webhook names the Service that a process stands in for.
type Webhook struct {
	Service string `json:"service" doc:"NAMESPACE/NAME, as the webhooks name it. The Service need not exist."`
	Port    string `json:"port"    doc:"The name, from ports, of the port that serves HTTPS with the certificate in $(CERT_DIR)."`

	OtherServices []string `json:"otherServices,omitempty" doc:"More Services that lead to the same port, each as NAMESPACE/NAME."`
}

// services returns all that the process stands in for, which is none if w is nil.
func (w *Webhook) services() []string {
	if w == nil {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(append([]string{w.Service}, w.OtherServices...))))
}

func (s Spec) readyTimeout() time.Duration {
	if s.Ready == nil || s.Ready.Timeout == 0 {
		return defaultReadyTimeout
	}
	return s.Ready.Timeout
}

func (s Spec) hasFixedPort() bool {
	return slices.ContainsFunc(s.Ports, func(entry string) bool { return strings.Contains(entry, "=") })
}

// Validate returns all that is wrong with the spec.
func (s Spec) Validate() error {
	problems := s.validateSources()
	s, _ = s.inlined(func(Source) (string, error) { return "", nil }) // so that their names are checked like the others
	fail := func(format string, args ...any) { problems = append(problems, fmt.Errorf(format, args...)) }
	if len(validation.IsDNS1123Label(s.Name)) > 0 {
		fail("the process needs a name of lower-case letters, digits and dashes, not %q", s.Name)
	}
	if len(s.Command) == 0 || s.Command[0] == "" {
		fail("the process needs a command")
	}
	if s.Replicas < 0 || s.Replicas > maxReplicas {
		fail("replicas is %d, but must be from 1 to %d", s.Replicas, maxReplicas)
	}
	if s.Restart != "" && s.Restart != restartNever && s.Restart != restartAlways {
		fail("restart is %q, but must be never or always", s.Restart)
	}
	if _, err := ParseName(s.ServiceAccount); s.ServiceAccount != "" && err != nil {
		fail("serviceAccount %w", err)
	}
	ports, err := s.ports()
	if err != nil {
		return errors.Join(append(problems, err)...)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		if !filepath.IsLocal(name) || path.Clean(name) != name || name == "." {
			fail("files: %q is not a plain file name, or a path down from $(FILES_DIR)", name)
		}
	}
	return errors.Join(slices.Concat(problems, s.validateUsesOf(ports), []error{s.validateVariables(ports)})...)
}

// validateUsesOf checks the probe and the webhook, each of which names a port.
func (s Spec) validateUsesOf(ports map[string]int) (problems []error) {
	needsPort := func(key, name string) {
		if _, ok := ports[name]; !ok {
			problems = append(problems, fmt.Errorf("%s is %q, which is not among ports %q", key, name, slices.Sorted(maps.Keys(ports))))
		}
	}
	if probe := s.Ready; probe != nil {
		needsPort("ready.port", probe.Port)
		if probe.Path != "" && probe.Path[0] != '/' || probe.Timeout < 0 {
			problems = append(problems, errors.New("ready.path must begin with a slash, and ready.timeout must not be negative"))
		}
	}
	if s.Webhook != nil {
		needsPort("webhook.port", s.Webhook.Port)
	}
	for _, service := range s.Webhook.services() {
		if _, err := ParseName(service); err != nil {
			problems = append(problems, fmt.Errorf("webhook.service %w", err))
		}
	}
	return problems
}

// validateVariables refuses a port that was never declared. Any other unknown $(NAME) stays as it is, as in a pod.
func (s Spec) validateVariables(ports map[string]int) error {
	var problems []error
	given := givenVariables("", 0, ports)
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		if _, taken := given[name]; taken {
			problems = append(problems, fmt.Errorf("env: %s is set by Plimsoll", name))
		} else if len(validation.IsRelaxedEnvVarName(name)) > 0 {
			problems = append(problems, fmt.Errorf("env: %q cannot name a variable", name))
		}
	}
	maps.Copy(given, s.Env)
	for _, text := range slices.Concat(s.Command, slices.Sorted(maps.Values(s.Env)), slices.Sorted(maps.Values(s.Files))) {
		for _, match := range reference().FindAllStringSubmatch(text, -1) {
			if _, known := given[match[1]]; !known && strings.HasPrefix(match[1], "PORT_") {
				problems = append(problems, fmt.Errorf("%s is not set: add %s to ports", match[0], strings.ToLower(match[1][len("PORT_"):])))
			}
		}
	}
	return errors.Join(problems...)
}

// ports maps each name to its fixed number, or to zero.
func (s Spec) ports() (map[string]int, error) {
	if len(s.Ports) > maxPorts {
		return nil, fmt.Errorf("%d ports are over the limit of %d", len(s.Ports), maxPorts)
	}
	ports := map[string]int{}
	for _, entry := range s.Ports {
		name, text, fixed := strings.Cut(entry, "=")
		number, _ := strconv.Atoi(text)
		_, twice := ports[name]
		switch {
		case len(validation.IsDNS1123Label(name)) > 0 || fixed && len(validation.IsValidPortNum(number)) > 0:
			return nil, fmt.Errorf("port %q must be NAME or NAME=NUMBER, with a name of lower-case letters, digits and dashes", entry)
		case twice:
			return nil, fmt.Errorf("two ports are named %q", name)
		case fixed && s.Replicas > 1:
			return nil, fmt.Errorf("port %q is fixed, so only one replica can have it", entry)
		}
		ports[name] = number
	}
	return ports, nil
}

// Supported returns an error if the process cannot run against clusters of the named provider.
// The provider is empty if only reaching the cluster can tell, as with the kubeconfig of a kept cluster.
func (s Spec) Supported(provider string) error {
	if s.Webhook != nil && provider != clusters.Local && provider != "" {
		return fmt.Errorf("webhook needs the local cluster: the API server of %s clusters cannot reach this machine's loopback", provider)
	}
	return nil
}

// Program finds the command's program: a bare name on PATH, and a relative path from dir.
func (s Spec) Program(dir string) (string, error) {
	if s.Command[0] == "$(PLIMSOLL)" {
		return os.Executable()
	}
	name := expand(s.Command[0], s.Env)
	if filepath.Base(name) != name && !filepath.IsAbs(name) {
		absolute, err := filepath.Abs(filepath.Join(dir, name))
		if err != nil {
			return "", err
		}
		name = absolute
	}
	program, err := exec.LookPath(name)
	if err != nil {
		cause := errors.Unwrap(err)
		if inner := errors.Unwrap(cause); inner != nil {
			cause = inner // without the name again
		}
		return "", fmt.Errorf("process %s cannot run %s: %w", s.Name, name, cause)
	}
	return program, nil
}

// ParseName reads NAMESPACE/NAME.
func ParseName(text string) (types.NamespacedName, error) {
	namespace, name, _ := strings.Cut(text, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return types.NamespacedName{}, fmt.Errorf("is %q, but must be NAMESPACE/NAME", text)
	}
	return types.NamespacedName{Namespace: namespace, Name: name}, nil
}

func reference() *regexp.Regexp { return regexp.MustCompile(`\$\$\(|\$\((\w+)\)`) }

// expand fills in each $(NAME) that is known. $$( stands for $(.
func expand(text string, variables map[string]string) string {
	return reference().ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$(" {
			return "$("
		}
		if value, known := variables[match[2:len(match)-1]]; known {
			return value
		}
		return match
	})
}
