package operator

import (
	"cmp"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A setting is a named value of the manager: a flag, a variable, or a key of a configuration file with the keys above it.

const loopback = "127.0.0.1"

var (
	leaderElectionName = regexp.MustCompile(`leaderelect(ion)?(enabled?)?$`)
	watchedName        = regexp.MustCompile(`(^|watch|watched|scope|target)namespaces?$`)
	namespaceName      = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	variableReference  = regexp.MustCompile(`(^|[^$])\$\(\w+\)`)
	// namesSecret matches the settings whose value is the name of a Secret.
	namesSecret = regexp.MustCompile(`(tls|certs?|certificate|pull)secrets?$`)
	// usualPath does not match a key in base64 that happens to start with a slash.
	usualPath = regexp.MustCompile(`^/[a-z][a-z0-9_.-]*(/[\w./-]*)?$`)
)

// mustBeOff reports whether a switch has to be false for a process.
func (p *process) mustBeOff(name string) bool {
	words := squashed(name)
	if words == "metricssecure" { // a secure port has each scrape's token reviewed, and is of no use without that right
		return len(p.drafter.shipped.grants(p.workload, "authentication.k8s.io", "tokenreviews")) == 0
	}
	// controller-runtime finds the namespace for its Lease only in a pod.
	return leaderElectionName.MatchString(words) && !containsAny(words, "disable", "noleader")
}

// adapt returns the value that a setting needs on this machine.
func (p *process) adapt(name, value string) string {
	if watchedName.MatchString(squashed(name)) {
		first, _, _ := strings.Cut(value, ",")
		p.watched = cmp.Or(p.watched, namespaceName.FindString(strings.TrimSpace(first)))
	}
	isOn, _ := strconv.ParseBool(value)
	switch {
	case isOn && p.mustBeOff(name):
		return "false"
	case squashed(name) == "kubeconfig" && value != "":
		return reference("KUBECONFIG")
	}
	if moved := p.moveListener(name, value); moved != value {
		return moved
	}
	return p.movePaths(value)
}

// moveListener puts a listening address, host or port on loopback and a free port. It returns any other value as it is.
func (p *process) moveListener(name, value string) string {
	if address := listenerInURL(value); address != "" {
		return strings.Replace(value, address, p.moveListener(name, address), 1)
	}
	role, words := roleOf(name), squashed(name)
	if host, port, err := net.SplitHostPort(value); err == nil {
		// An address on loopback may be that of a sidecar, which the manager dials.
		number, _ := strconv.Atoi(port)
		isOwn := slices.Contains([]string{loopback, "localhost", "::1"}, host) && p.isOwnPort(name, number)
		if number > 0 && (host == "" || isEveryInterface(host) || isOwn) {
			return loopback + ":" + p.movePort(role, number)
		}
	}
	isAddress := containsAny(words, "addr", "bind", "listen", "host")
	isPort := strings.HasSuffix(words, "port") || strings.HasPrefix(name, "PORT_")
	number, _ := strconv.Atoi(value)
	switch {
	case isAddress && isEveryInterface(value):
		return loopback
	case isAddress && role == metricsRole && value == "0": // the metrics are off, but the scenario judges them
		return loopback + ":" + p.ports.move(role, 0)
	case isPort && p.isOwnPort(name, number):
		return p.movePort(role, number)
	}
	return value
}

// listenerInURL returns the address in a URL that names a port on every interface, or nothing.
func listenerInURL(value string) string {
	parsed, err := url.Parse(value)
	if err != nil || parsed.Port() == "" || parsed.Hostname() != "" && !isEveryInterface(parsed.Hostname()) {
		return ""
	}
	return parsed.Host
}

// isOwnPort reports whether a setting's name or the manifests show that the container listens on a port.
func (p *process) isOwnPort(name string, number int) bool {
	return number > 0 && (roleOf(name) != "" || containsAny(squashed(name), "bind", "listen", "pprof") || p.listensOn(number))
}

func isEveryInterface(host string) bool { return host == "0.0.0.0" || host == "::" }

// isSecret reports whether a setting's value must not be copied into the scenario.
func (p *process) isSecret(name, value string) bool {
	redactor := p.drafter.shipped.redactor
	// A path, a Secret's name, or a text around a variable only says where the secret is.
	isPlace := usualPath.MatchString(value) || namesSecret.MatchString(squashed(name)) && namespaceName.MatchString(value)
	if isPlace && redactor.Text(value) == value {
		return false
	}
	if variableReference.MatchString(value) {
		rest := variableReference.ReplaceAllString(value, "$1 ")
		return redactor.Text(rest) != rest
	}
	return redactor.Field(strings.TrimLeft(name, "-"), value) != value
}

// conceal returns a setting's value, or a reference to a question if the value is secret.
func (p *process) conceal(name, value string) string {
	if !p.isSecret(name, value) {
		return value
	}
	name = cmp.Or(name, "an argument")
	return p.askThroughVariable(name, "the value of "+name+", which looks like a secret and was not copied")
}
