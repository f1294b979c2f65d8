package processes

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Exposure is a TCP port on which a process listens beyond loopback, so that other machines may reach it.
type Exposure struct {
	Process string
	Address netip.AddrPort
	// Port is the port's name in the spec, if it has one.
	Port string
	// Remedy is the setting that would keep the port on loopback.
	Remedy string
}

func (e Exposure) String() string {
	where := e.Address.String()
	if e.Port != "" {
		where += " (port " + e.Port + ")"
	}
	return fmt.Sprintf("process %s listens beyond loopback, on %s, where other machines may reach it: %s", e.Process, where, e.Remedy)
}

// Exposures returns where the replicas, and all that they started, listen beyond loopback now.
// Of a port that several replicas have by one name, it returns the first.
func (p *Process) Exposures() (found []Exposure) {
	table := p.set.table.since(time.Now())
	seen := map[string]bool{}
	for _, r := range p.replicas {
		run := r.running()
		if run == nil {
			continue
		}
		for _, address := range run.child.Listeners(table) {
			name := run.nameOfPort(int(address.Port()))
			key := cmp.Or(name, strconv.Itoa(int(address.Port())))
			if address.Addr().IsLoopback() || seen[key] {
				continue
			}
			seen[key] = true
			found = append(found, Exposure{p.spec.Name, address, name, run.build.remedy(name, int(address.Port()))})
		}
	}
	return found
}

func (r *run) nameOfPort(number int) string {
	for name, port := range r.Ports {
		if port == number {
			return name
		}
	}
	return ""
}

// setting is a text of a spec that may give a port, with the words that tell a user where that text is.
type setting struct{ place, text string }

// settings returns the spec's arguments, its variables, and the lines of its files.
func (s Spec) settings() (all []setting) {
	for i, argument := range s.Command[1:] {
		flag, value, hasValue := strings.Cut(argument, "=")
		switch before := s.Command[i]; {
		case hasValue && strings.HasPrefix(flag, "-"):
			all = append(all, setting{flag, value})
		case strings.HasPrefix(before, "-") && !strings.Contains(before, "="):
			all = append(all, setting{before, argument})
		default:
			all = append(all, setting{fmt.Sprintf("argument %d", i+1), argument})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		all = append(all, setting{name + " in env", s.Env[name]})
	}
	entry := regexp.MustCompile(`([\w.-]+)"?\s*[:=]\s*([^\s,{}]+)`)
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		for line := range strings.Lines(s.Files[name]) {
			for _, match := range entry.FindAllStringSubmatch(line, -1) {
				all = append(all, setting{match[1] + " in file " + name, match[2]})
			}
		}
	}
	return all
}

// remedy names the setting that would keep a port on loopback. name is empty for a port that the spec does not list.
func (s Spec) remedy(name string, number int) string {
	port := strconv.Itoa(number)
	pattern := `\b` + port + `\b`
	if name != "" {
		port = "$(" + portVariable(name) + ")"
		pattern += "|" + regexp.QuoteMeta(port)
	}
	asAddress, asNumber := regexp.MustCompile(`:(`+pattern+`)`), regexp.MustCompile(pattern)
	settings := s.settings()
	for _, given := range settings {
		isOnLoopback := strings.Contains(given.text, "127.0.0.1:") || strings.Contains(given.text, "localhost:")
		if asAddress.MatchString(given.text) && !isOnLoopback {
			return fmt.Sprintf("set %s to 127.0.0.1:%s", given.place, port)
		}
	}
	usual := s.usualRemedy(name, number, port)
	i := slices.IndexFunc(settings, func(given setting) bool { return asNumber.MatchString(given.text) })
	if i < 0 {
		return cmp.Or(usual, "set its bind address to 127.0.0.1:"+port)
	}
	beside := "set the host or bind address that goes with " + settings[i].place + " to 127.0.0.1"
	if usual == "" {
		return beside
	}
	return beside + ", or " + usual
}

// usualRemedy knows the ports of a manager that kubebuilder has scaffolded. port is how the spec would write the number.
func (s Spec) usualRemedy(name string, number int, port string) string {
	switch {
	case number == 9443 || s.Webhook != nil && name == s.Webhook.Port:
		return `with controller-runtime, set Host: "127.0.0.1" in webhook.Options`
	case number == 8081 || name == "health":
		return "with controller-runtime, pass --health-probe-bind-address=127.0.0.1:" + port
	case number == 8080 || number == 8443 || name == "metrics":
		return "with controller-runtime, pass --metrics-bind-address=127.0.0.1:" + port
	}
	return ""
}
