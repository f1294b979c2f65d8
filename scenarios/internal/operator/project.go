package operator

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// Limits on the search of a project. They keep it quick in a folder that is no project, such as a home folder.
const (
	maxEntries    = 200_000
	maxSourceSize = 512 << 10
)

// project is the files of an operator's repository that may say something of it. Their paths have slashes, and start from root.
type project struct {
	root               string
	goFiles, yamlFiles []string
	// modules are the folders that have a go.mod.
	modules []string
}

func scanProject(root string) (*project, error) {
	p := &project{root: cmp.Or(root, ".")}
	if _, err := filepath.Abs(p.root); err != nil {
		return nil, err
	}
	entries := 0
	err := fs.WalkDir(os.DirFS(p.root), ".", func(file string, entry fs.DirEntry, err error) error {
		entries++
		switch {
		case err != nil && file == ".":
			return fmt.Errorf("reading %s: %w", p.root, err)
		case entries > maxEntries:
			return fmt.Errorf("%s has over %d files: run this in the operator's own folder", p.root, maxEntries)
		case entry.IsDir() && file != "." && isForeign(entry.Name()):
			return fs.SkipDir
		case entry.Type().IsRegular():
			p.add(file)
		}
		return nil // a folder that cannot be read holds nothing that a scenario could use
	})
	return p, err
}

// isForeign reports whether a folder holds other people's code, or objects that are made to be wrong.
func isForeign(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") ||
		slices.Contains([]string{"vendor", "node_modules", "third_party", "testdata", "test", "tests", "e2e"}, name)
}

func (p *project) add(file string) {
	switch extension := path.Ext(file); {
	case path.Base(file) == "go.mod":
		p.modules = append(p.modules, path.Dir(file))
	case extension == ".go" && !strings.HasSuffix(file, "_test.go"):
		p.goFiles = append(p.goFiles, file)
	case extension == ".yaml" || extension == ".yml":
		p.yamlFiles = append(p.yamlFiles, file)
	}
}

func (p *project) onDisk(file string) string { return filepath.Join(p.root, filepath.FromSlash(file)) }

func (p *project) exists(file string) bool {
	_, err := os.Stat(p.onDisk(file))
	return err == nil
}

// text returns nothing for a file that cannot be read, or is too large to have been written by hand.
func (p *project) text(file string) string {
	info, err := os.Stat(p.onDisk(file))
	if err != nil || info.Size() > maxSourceSize {
		return ""
	}
	data, _ := userfile.Read(p.onDisk(file)) // as for a file that is not there
	return string(data)
}

// defaultManifests finds what kubebuilder deploys, in the root or in one folder below it. Failing that, it takes the CRDs alone.
func (p *project) defaultManifests() (string, error) {
	if p.exists("config/default") {
		return p.onDisk("config/default"), nil
	}
	var found []string
	for _, file := range p.yamlFiles {
		if strings.Contains(file, "/config/default/kustomization.") {
			found = append(found, p.onDisk(path.Dir(file)))
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return "", fmt.Errorf("there are several operators here: choose one of %s with --from", strings.Join(found, ", "))
	case p.exists("config/crd/bases"):
		return p.onDisk("config/crd/bases"), nil
	}
	return "", errors.New("there is no config/default: run this in the root of a kubebuilder project, or name the manifests with --from")
}

// holds reports whether a path on disk lies in one of the project's folders.
func (p *project) holds(dir, onDisk string) bool {
	outer, _ := filepath.Abs(p.onDisk(dir)) // scanProject has found the working folder
	inner, _ := filepath.Abs(onDisk)
	_, isInside := below(filepath.ToSlash(outer), filepath.ToSlash(inner))
	return isInside
}

// moduleOf returns the folder of the module that holds a folder, or nothing.
func (p *project) moduleOf(dir string) string {
	for !slices.Contains(p.modules, dir) {
		if dir == "." {
			return ""
		}
		dir = path.Dir(dir)
	}
	return dir
}
