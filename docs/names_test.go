package docs

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/internal/testing/manual"
)

var (
	makeCall = regexp.MustCompile("(?m)(?:^|`)make ([a-z-]+)")
	script   = regexp.MustCompile(`\bhack/[\w/.-]*\w`)
	goTest   = regexp.MustCompile("(?m)go test[^`\n]* \\./([\\w/]+)[^`\n]*")
	testName = regexp.MustCompile(`-(?:run|bench) (\w+)`)
	goName   = regexp.MustCompile(`\b([a-z]\w*)\.([A-Z]\w*)`)
)

func TestTheManualNamesOnlyWhatExists(t *testing.T) {
	t.Parallel()
	packages := publicPackages(t)
	for _, page := range manual.Pages(t, "..") {
		code := strings.Join(inlineCode.FindAllString(page.Prose, -1), "\n")
		for _, block := range page.Blocks {
			if block.Language == "go" || block.Language == "sh" {
				code += "\n" + block.Text
			}
		}
		for _, name := range absent(t, code, packages) {
			t.Errorf("%s names %s, which does not exist", page.Path, name)
		}
	}

	const wrong = "`make dmeo`\nmake test\nhack/gone.sh hack/dist.sh\ngo test ./docs -run Gone\ngo test ./docs -run DeadLinks\nexpect.Psas() expect.Pass()"
	if got := absent(t, wrong, packages); !slices.Equal(got, []string{"make dmeo", "hack/gone.sh", "the test Gone in docs", "expect.Psas"}) {
		t.Errorf("of the planted mistakes, it found %q", got)
	}
}

// absent lists the make targets, scripts, tests and Go names that some code uses, and the checkout lacks.
func absent(t *testing.T, code string, packages map[string]publicPackage) (names []string) {
	makefiles := contents(t, "../Makefile") + contents(t, "../hack/*.mk")
	for _, call := range makeCall.FindAllStringSubmatch(code, -1) {
		if !strings.Contains(makefiles, "\n"+call[1]+":") {
			names = append(names, "make "+call[1])
		}
	}
	for _, path := range script.FindAllString(code, -1) {
		if _, err := os.Stat("../" + path); err != nil {
			names = append(names, path)
		}
	}
	for _, call := range goTest.FindAllStringSubmatch(code, -1) {
		tests := contents(t, "../"+call[1]+"/*_test.go")
		for _, name := range testName.FindAllStringSubmatch(call[0], -1) {
			if !regexp.MustCompile(`(?m)^func (Test|Benchmark)\w*` + name[1]).MatchString(tests) {
				names = append(names, "the test "+name[1]+" in "+call[1])
			}
		}
	}
	for _, name := range goName.FindAllStringSubmatch(code, -1) {
		pkg, ours := packages[name[1]]
		if ours && !slices.Contains(pkg.names, name[2]) {
			names = append(names, name[0])
		}
	}
	return names
}

func contents(t *testing.T, pattern string) (all string) {
	paths, _ := filepath.Glob(pattern) // a bad pattern matches nothing
	if len(paths) == 0 {
		t.Errorf("there is no %s", pattern)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		all += string(text)
	}
	return all
}

// publicPackage is a package that users can import.
type publicPackage struct {
	// dir is the package's folder, from the root of the checkout.
	dir string
	// names are the package's top-level names.
	names []string
}

// publicPackages finds the public packages, by name.
func publicPackages(t *testing.T) map[string]publicPackage {
	packages := map[string]publicPackage{}
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "internal", "testdata"}, entry.Name()):
			return fs.SkipDir
		case filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		add := func(names ...*ast.Ident) {
			pkg := packages[file.Name.Name]
			pkg.dir = strings.TrimPrefix(filepath.ToSlash(filepath.Dir(path)), "../")
			for _, name := range names {
				pkg.names = append(pkg.names, name.Name)
			}
			packages[file.Name.Name] = pkg
		}
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.File, *ast.GenDecl:
				return true
			case *ast.FuncDecl:
				if node.Recv == nil {
					add(node.Name)
				}
			case *ast.TypeSpec:
				add(node.Name)
			case *ast.ValueSpec:
				add(node.Names...)
			}
			return false
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return packages
}
