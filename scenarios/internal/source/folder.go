package source

import (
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

// BundledFile is the scenario in a folder.
const BundledFile = "scenario.yaml"

// folder is where a scenario's paths start, on disk or among the bundled scenarios.
type folder struct {
	// bundled is nil on disk.
	bundled fs.FS
	dir     string
}

// BundledNames lists the scenarios in a file system that has a folder for each.
func BundledNames(bundled fs.FS) []string {
	if bundled == nil {
		return nil
	}
	names, _ := fs.Glob(bundled, "*/"+BundledFile) // the pattern is valid
	for i, name := range names {
		names[i] = path.Dir(name)
	}
	return names
}

// locate finds a scenario: a file, else a bundled name, else a folder with a scenario.yaml or config.yaml.
func locate(pathOrName string, bundled fs.FS, bundledOnly bool) (folder, string, error) {
	info, err := os.Stat(pathOrName)
	names := BundledNames(bundled)
	switch {
	case err == nil && !info.IsDir() && !bundledOnly:
		return folder{dir: filepath.Dir(pathOrName)}, pathOrName, nil
	case slices.Contains(names, pathOrName):
		return folder{bundled, pathOrName}, path.Join(pathOrName, BundledFile), nil
	case err == nil:
		for _, name := range []string{BundledFile, "config.yaml"} {
			if file := filepath.Join(pathOrName, name); exists(file) {
				return folder{dir: pathOrName}, file, nil
			}
		}
		return folder{}, "", fmt.Errorf("%s is a folder with no %s: name the file", pathOrName, BundledFile)
	case errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(pathOrName, `./\`):
		return folder{}, "", fmt.Errorf("%q is neither a file nor a bundled scenario%s", pathOrName, userfile.Hint(pathOrName, names))
	default:
		return folder{}, "", Position{File: pathOrName}.Wrap(errors.Unwrap(err))
	}
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

// resolve joins a path to the folder. As in ClusterLoader2 a leading slash makes no difference,
// unless only the absolute path exists. For a bundled scenario an absolute path is one on disk.
func (f folder) resolve(name string) string {
	if f.bundled != nil && !filepath.IsAbs(name) {
		return path.Join(f.dir, name)
	}
	joined := filepath.Join(f.dir, name)
	if filepath.IsAbs(name) && (f.bundled != nil || !exists(joined) && exists(name)) {
		return filepath.Clean(name)
	}
	return joined
}

// read takes a resolved path.
func (f folder) read(file string) ([]byte, error) {
	if f.bundled == nil || filepath.IsAbs(file) {
		return userfile.Read(file)
	}
	opened, err := f.bundled.Open(file)
	if err != nil {
		return nil, Position{File: file}.Wrap(fs.ErrNotExist)
	}
	defer opened.Close()
	return userfile.ReadFrom(file, opened)
}

// manifestFiles returns a resolved file, or a resolved folder's kustomization, or else the YAML and JSON files in and below it.
func (f folder) manifestFiles(name string) ([]string, error) {
	tree, root, join := f.bundled, name, func(file string) string { return file }
	if tree == nil || filepath.IsAbs(name) {
		if info, err := os.Stat(name); err != nil || !info.IsDir() {
			return []string{name}, nil // reading it says what is wrong
		}
		if file := kustomizationIn(name); file != "" {
			return []string{file}, nil
		}
		tree, root, join = os.DirFS(name), ".", func(file string) string { return filepath.Join(name, file) }
	}
	var files []string
	err := fs.WalkDir(tree, root, func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case file != root && strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case isKustomization(file):
			// Bases and overlays would give the same objects twice.
			return Position{File: join(file)}.Errorf("a kustomization is built only if path names its own folder")
		case !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(file))):
			files = append(files, join(file))
		}
		return nil
	})
	return files, err
}

// include serves IncludeFile, which looks beside the program and then here, and IncludeEmbedFile.
func (f folder) include(name string, besideProgram bool) ([]byte, error) {
	if besideProgram {
		name = os.ExpandEnv(name)
		if program, err := os.Executable(); err == nil {
			if file := filepath.Join(filepath.Dir(program), name); exists(file) {
				return userfile.Read(file)
			}
		}
	}
	return f.read(f.resolve(name))
}
