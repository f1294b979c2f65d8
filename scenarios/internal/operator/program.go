package operator

import (
	"path"
	"slices"
	"strings"
)

// program says where a process's executable comes from. Either Question or Output is set.
type program struct {
	Question *Question
	// Variable can name another executable, and then nothing is built.
	Variable string
	// Module is a folder of the project with a slash before it, or empty for the root. Output and Package start from there.
	Module, Output string
	// Package is empty if there is nothing to build.
	Package string
}

func (p *process) findProgram(executable string, arguments []string) {
	d := p.drafter
	p.executable = executable
	for _, earlier := range d.processes {
		if earlier.container.Image == p.container.Image && earlier.executable == executable {
			p.Program, p.source = earlier.Program, earlier.source
			p.Program.Package = ""
			return
		}
	}
	p.Program = program{Variable: "PROGRAM", Output: "bin/manager"}
	if len(d.processes) > 0 {
		p.Program = program{Variable: variableName(p.Name + " program"), Output: "bin/" + p.Name}
	}
	p.source = d.project.mainOf([]string{path.Base(executable), imageName(p.container)}, flagNames(arguments), p.workload.path)
	byOwnName := path.Join("bin", path.Base(executable))
	// kubebuilder's Makefile builds bin/manager, whatever the source looks like.
	isKubebuilder := len(d.options.From) == 0 && len(d.processes) == 0
	switch {
	case p.source != nil:
		p.Program.Module = strings.TrimSuffix(path.Join("/", p.source.module), "/")
		p.Program.Package = "." + strings.TrimPrefix(strings.TrimSuffix(path.Join("/", p.source.dir), "/"), p.Program.Module)
	case executable != "" && d.project.exists(byOwnName):
		p.Program.Output = byOwnName
	case !isKubebuilder && !d.project.exists(p.Program.Output):
		p.Program.Question = d.ask(p.Program.Variable, "the path of the program that "+p.workload.Name+" runs, built for this machine")
	}
}

// addFlagsOfSource sets those flags of the program that the manifests leave at a default which suits only a pod.
func (p *process) addFlagsOfSource() {
	if p.source == nil {
		return
	}
	for _, flag := range p.source.flags {
		if slices.Contains(flagNames(p.Args), flag) {
			continue
		}
		if value := p.valueForUnsetFlag(flag); value != "" {
			p.Args = append(p.Args, "--"+flag+"="+value)
		}
	}
}

// valueForUnsetFlag returns nothing if the flag's default will do.
func (p *process) valueForUnsetFlag(flag string) string {
	name, role := squashed(flag), roleOf(flag)
	isWanted := role != "" && p.ports.named(role) == nil && (role != webhookRole || len(p.Webhooks) > 0)
	switch {
	case p.mustBeOff(flag):
		return "false"
	case isWanted && (strings.HasSuffix(name, "addr") || strings.HasSuffix(name, "address")):
		return loopback + ":" + p.ports.move(role, 0)
	case isWanted && name == role+"port":
		return p.ports.move(role, 0)
	case name == "webhookhost":
		return loopback
	case len(p.Webhooks) > 0 && slices.Contains([]string{"certdir", "webhookcertdir", "webhookcertpath"}, name):
		return p.certificateFolder()
	}
	return ""
}
