package operator

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// program says where a process's executable comes from. Either Question or Path is set.
type program struct {
	Question *Question
	// Variable can replace Path, and then nothing is built.
	Variable, Path string
	// Build is the command that makes Path. It is empty if the source was not found.
	Build []string
}

func (p *process) findProgram(executable string, arguments []string) {
	d := p.drafter
	for _, earlier := range d.processes {
		earlierExecutable := strings.Join(earlier.container.Command[:min(1, len(earlier.container.Command))], "")
		if earlier.container.Image == p.container.Image && earlierExecutable == executable {
			p.Program, p.source = earlier.Program, earlier.source
			p.Program.Build = nil
			return
		}
	}
	variable, output := "PROGRAM", "bin/manager"
	if len(d.processes) > 0 {
		variable, output = variableName(p.Name+" program"), "bin/"+p.Name
	}
	names := []string{path.Base(executable), imageName(p.container)}
	p.source = d.project.mainOf(names, flagNames(arguments))
	if p.source != nil {
		p.Program = program{Variable: variable, Path: d.fromScenario(d.project.onDisk(path.Join(p.source.module, output)))}
		p.Program.Build = d.buildCommand(p.source, output)
		return
	}
	built := cmp.Or(d.builtProgram(path.Join("bin", names[0])), d.builtProgram(output))
	// kubebuilder's Makefile builds to bin/manager, whatever the source looks like.
	isKubebuilder := len(d.options.From) == 0 && len(d.processes) == 0
	if built == "" && !isKubebuilder {
		p.Program.Question = d.ask(variable, "the path of the program that "+p.workload.Name+" runs, built for this machine")
		return
	}
	p.Program = program{Variable: variable, Path: d.fromScenario(d.project.onDisk(cmp.Or(built, output)))}
}

// builtProgram returns its argument if the project has that file in bin, and otherwise nothing.
func (d *drafter) builtProgram(file string) string {
	if path.Dir(file) != "bin" || !d.project.exists(file) {
		return ""
	}
	return file
}

func (d *drafter) buildCommand(m *mainPackage, output string) []string {
	command := []string{"go", "build"}
	if module := d.fromScenario(d.project.onDisk(m.module)); module != "." {
		command = append(command, "-C", module)
	}
	if m.dir == m.module {
		return append(command, "-o", output, ".")
	}
	return append(command, "-o", output, "./"+strings.TrimPrefix(m.dir, m.module+"/"))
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
