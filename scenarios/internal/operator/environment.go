package operator

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/processes"
)

// readEnvironment gives the process the container's variables. As in a pod, env wins over envFrom, and a later entry over an earlier.
func (p *process) readEnvironment() {
	for _, from := range p.container.EnvFrom {
		if from.ConfigMapRef != nil {
			p.setAll(from.Prefix, "ConfigMap", from.ConfigMapRef.Name, from.ConfigMapRef.Optional)
		} else if from.SecretRef != nil {
			p.setAll(from.Prefix, "Secret", from.SecretRef.Name, from.SecretRef.Optional)
		}
	}
	for _, variable := range p.container.Env {
		name, from := variable.Name, ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
		switch {
		case name == "CERT_DIR":
			p.variables[name] = p.certificateFolder()
		case isPlimsolls(name):
		case from.ConfigMapKeyRef != nil:
			p.setFromKey(name, "ConfigMap", from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key, from.ConfigMapKeyRef.Optional)
		case from.SecretKeyRef != nil:
			p.setFromKey(name, "Secret", from.SecretKeyRef.Name, from.SecretKeyRef.Key, from.SecretKeyRef.Optional)
		case from.FieldRef != nil:
			p.setFromField(name, from.FieldRef.FieldPath)
		case from.ResourceFieldRef != nil:
			p.setFromResource(name, from.ResourceFieldRef)
		case variable.ValueFrom != nil:
			p.setAsked(name, "the variable "+name+", which the pod gets in a way that a process cannot")
		default:
			p.set(name, expandAsKubelet(variable.Value, p.variables))
		}
	}
}

// isPlimsolls reports whether the process step gives a variable its value, or must keep it unset.
func isPlimsolls(name string) bool {
	return slices.Contains([]string{"KUBECONFIG", "REPLICA", "CERT_DIR", "FILES_DIR", "TMPDIR"}, name) ||
		strings.HasPrefix(name, "KUBERNETES_SERVICE_")
}

// redefine forgets a variable's earlier value, and gives it the value that other texts see.
func (p *process) redefine(name, seenAs string) {
	delete(p.Env, name)
	delete(p.EnvFrom, name)
	p.variables[name] = seenAs
}

func (p *process) set(name, value string) {
	if p.isSecret(name, value) {
		p.setAsked(name, "the variable "+name+", whose value looks like a secret and was not copied")
		return
	}
	p.redefine(name, value)
	p.Env[name] = p.adapt(name, value)
	delete(p.AskedEnv, name)
	if p.Env[name] == reference(name) { // such as PORT_METRICS, which the step sets itself
		delete(p.Env, name)
	}
}

func (p *process) setAsked(name, what string) {
	p.redefine(name, reference(name))
	if p.AskedEnv[name] == nil {
		p.AskedEnv[name] = p.drafter.ask(name, what)
	}
}

// askThroughVariable asks for a value that an argument or a file needs, and returns the text that stands for it there.
func (p *process) askThroughVariable(name, what string) string {
	name = unusedName(variableName(name), func(name string) bool {
		_, isSet := p.variables[name]
		return isSet || isPlimsolls(name)
	})
	p.setAsked(name, what)
	return reference(name)
}

func (p *process) setAll(prefix, kind, name string, optional *bool) {
	found := p.drafter.shipped.store(kind, p.inNamespace(name))
	if found == nil {
		if !ptr.Deref(optional, false) {
			what := fmt.Sprintf("the variables from %s %s, which the manifests lack, as {%sNAME: value}", kind, name, prefix)
			p.AskedMaps = append(p.AskedMaps, p.drafter.ask(name, what))
		}
		return
	}
	for _, key := range found.keys() {
		if !isPlimsolls(prefix + key) {
			p.setFromKey(prefix+key, kind, name, key, nil)
		}
	}
}

func (p *process) setFromKey(variable, kind, name, key string, optional *bool) {
	found := p.drafter.shipped.store(kind, p.inNamespace(name))
	if found == nil || !slices.Contains(found.keys(), key) {
		if !ptr.Deref(optional, false) {
			p.setAsked(variable, fmt.Sprintf("the key %s of %s %s, which the manifests lack", key, kind, name))
		}
		return
	}
	if text, isText := found.texts[key]; isText && !p.isSecret(variable, literal(text)) {
		p.set(variable, literal(text))
		return
	}
	p.redefine(variable, reference(variable))
	p.EnvFrom[variable] = p.sourceIn(found, key)
	delete(p.AskedEnv, variable)
}

func (p *process) sourceIn(s *store, key string) processes.Source {
	name := p.inNamespace(s.name).String()
	if s.kind == "Secret" {
		return processes.Source{Secret: name, Key: key}
	}
	return processes.Source{ConfigMap: name, Key: key}
}

func (p *process) setFromField(name, fieldPath string) {
	if value, known := p.podField(fieldPath); known {
		p.set(name, value)
	} else {
		p.setAsked(name, "the variable "+name+", which is the pod's "+fieldPath)
	}
}

// podField returns what the downward API would tell a pod that is this process.
func (p *process) podField(fieldPath string) (value string, known bool) {
	field, key, _ := strings.Cut(strings.TrimSuffix(fieldPath, "']"), "['")
	switch field {
	case "metadata.namespace":
		return literal(p.inNamespace("").Namespace), true
	case "metadata.name":
		return literal(p.workload.Name) + "-" + reference("REPLICA"), true
	case "metadata.uid":
		return "00000000-0000-0000-0000-00000000000" + reference("REPLICA"), true
	case "metadata.labels":
		return literal(p.workload.Spec.Template.Labels[key]), key != ""
	case "metadata.annotations":
		return literal(p.workload.Spec.Template.Annotations[key]), key != ""
	case "spec.serviceAccountName":
		return literal(p.workload.account()), true
	case "spec.nodeName":
		return "node-0", true
	case "status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs":
		return loopback, true
	}
	return "", false
}

// setFromResource leaves a variable unset if the pod would get its node's capacity, which is this machine's.
func (p *process) setFromResource(name string, selector *corev1.ResourceFieldSelector) {
	side, resource, _ := strings.Cut(selector.Resource, ".")
	amounts := p.container.Resources.Limits
	if side == "requests" {
		amounts = p.container.Resources.Requests
	}
	amount, isSet := amounts[corev1.ResourceName(resource)]
	if !isSet {
		return
	}
	divisor := selector.Divisor.MilliValue()
	if divisor <= 0 {
		divisor = 1000
	}
	p.set(name, strconv.FormatInt((amount.MilliValue()+divisor-1)/divisor, 10))
}
