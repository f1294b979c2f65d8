// Package operator drafts a scenario for an operator from the manifests that it ships.
// It knows the conventions that many operators share, and no project by name. What it cannot work out becomes a [Question].
package operator

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// Options say where an operator is. Relative paths start from the working folder.
type Options struct {
	// Path is where the scenario will be saved. The paths in the scenario start from its folder.
	Path string
	// Project is the folder with the operator's source and samples. Default: the working folder.
	Project string
	// From are files, folders or kustomizations, or "-" for Stdin. Default: the project's config/default.
	From  []string
	Stdin io.Reader
	// Samples are files with the objects to make copies of. Default: they are looked for in the project.
	Samples []string
	// Manager names the workload that runs the controllers. Default: the one that looks most like it.
	Manager string
}

// Written is what [Write] has to say of a scenario.
type Written struct {
	// SideFiles are the paths of the files that were saved beside the scenario, and that it reads.
	SideFiles []string
	// Questions are the variables without which the scenario does not load.
	Questions []Question
}

// Question asks for a value that neither the manifests nor the project give.
type Question struct {
	Variable string
	// What completes "VARIABLE is ...".
	What string
}

// Write saves a scenario for an operator. It replaces no file, and leaves none after an error.
func Write(options Options) (*Written, error) {
	d := &drafter{options: options}
	err := d.write()
	if err == nil {
		return &d.Written, nil
	}
	for _, file := range d.saved {
		err = errors.Join(err, file.Remove())
	}
	return nil, err
}

func (d *drafter) write() error {
	if err := d.saveStdin(); err != nil {
		return err
	}
	if err := d.read(); err != nil {
		return err
	}
	text, err := d.render()
	if err != nil {
		return err
	}
	return ownfile.Write(d.options.Path, []byte(text), ownfile.Shared)
}

// saveStdin puts a file in the place of "-", as every run applies the manifests anew. They may hold Secrets, so the file is private.
func (d *drafter) saveStdin() error {
	at := slices.Index(d.options.From, "-")
	if at < 0 {
		return nil
	}
	text, err := userfile.ReadFrom("standard input", d.options.Stdin)
	if err != nil {
		return err
	}
	d.options.From = slices.Clone(d.options.From)
	d.options.From[at], err = d.saveBeside("manifests", text, ownfile.Private)
	return err
}

// saveBeside saves a file that is named after the scenario, and returns its path.
func (d *drafter) saveBeside(name string, text []byte, access ownfile.Access) (string, error) {
	path := strings.TrimSuffix(d.options.Path, filepath.Ext(d.options.Path)) + "-" + name + ".yaml"
	file := ownfile.New(path, access)
	d.saved, d.SideFiles = append(d.saved, file), append(d.SideFiles, path)
	return path, file.Save(text)
}

// drafter gathers what the scenario's template needs.
type drafter struct {
	options Options
	shipped *shipped
	project *project
	// processes has the manager first, and then any other workload that serves webhooks.
	processes []*process
	samples   []*sample

	Written
	saved []*ownfile.File
}

func (d *drafter) read() (err error) {
	d.project, err = scanProject(d.options.Project)
	if err != nil {
		return err
	}
	d.shipped, err = readShipped(d.options.From, d.project)
	if err != nil {
		return err
	}
	manager, err := d.shipped.manager(d.options.Manager)
	if err != nil {
		return err
	}
	d.shipped.settleIn(manager)
	d.processes = []*process{d.newProcess("operator", manager)}
	for _, other := range d.shipped.otherWebhookServers(manager) {
		d.processes = append(d.processes, d.newProcess(fmt.Sprintf("webhook-%d", len(d.processes)), other))
	}
	return d.chooseSamples()
}

// ask adds a question, under a variable that is made from name and that nothing else has.
func (d *drafter) ask(name, what string) *Question {
	variable := unusedName(variableName(name), func(variable string) bool {
		isAsked := slices.ContainsFunc(d.Questions, func(q Question) bool { return q.Variable == variable })
		return isAsked || slices.Contains([]string{"COUNT", "CONDITION", "REST", "PODS_START"}, variable)
	})
	question := Question{variable, what}
	d.Questions = append(d.Questions, question)
	return &question
}

// fromScenario returns a path as the scenario must write it. It starts with a dot, so that no command takes it for a name.
func (d *drafter) fromScenario(path string) string {
	absolute, _ := filepath.Abs(path) // scanProject has found the working folder
	dir, _ := filepath.Abs(filepath.Dir(d.options.Path))
	relative, err := filepath.Rel(dir, absolute)
	if err != nil {
		return filepath.ToSlash(absolute) // it is on another volume
	}
	relative = filepath.ToSlash(relative)
	if relative == "." || relative == ".." || strings.HasPrefix(relative, "../") {
		return relative
	}
	return "./" + relative
}
