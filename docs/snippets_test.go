package docs

import (
	"fmt"
	"go/ast"
	"go/build"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/internal/testing/manual"
)

const (
	module        = "github.com/plimsoll/plimsoll"
	exampleModule = "example.com/shop"
)

// otherImports are the packages outside this module that a snippet may use without importing them.
var otherImports = map[string]string{
	"appsv1": "k8s.io/api/apps/v1", "corev1": "k8s.io/api/core/v1", "rest": "k8s.io/client-go/rest",
	"context": "context", "errors": "errors", "fmt": "fmt", "log": "log", "os": "os", "testing": "testing", "time": "time",
	"spread": exampleModule + "/spread",
}

// readersOwn declares what the snippets leave to their reader.
const readersOwn = `package snippet

import (
	"context"
	"testing"

	"github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"` + module + `/framework"
)

var (
	ctx                context.Context
	t                  *testing.T
	g                  gomega.Gomega
	config, edgeConfig *rest.Config
	env                *framework.Env
	pod                *corev1.Pod
	daemonSet          *appsv1.DaemonSet
	most               int
	upgrade, makeLoad  func(context.Context)
)
`

// readersConfig is the config of the measurement in extending.md, for a snippet that uses it.
const readersConfig = "type Config struct{ Namespace string; MaxPerNode int }\n"

// This test guards the promise that a program which follows the manual of a release keeps compiling.
func TestTheGoCodeInTheManualCompiles(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles every public package")
	}
	t.Parallel()
	compiler := newCompiler(t)

	for _, example := range []string{"testdata/released/example", "../examples/suite"} {
		for _, dir := range []string{"spread", "cmd/plimsoll", "."} {
			for _, problem := range compiler.checkExample(t, example, dir) {
				t.Error(problem)
			}
		}
	}

	checked := 0
	for _, page := range append(manual.Pages(t, ".."), manual.Read(t, "testdata/released/go.md")) {
		for _, block := range page.Blocks {
			if block.Language != "go" {
				continue
			}
			checked++
			for _, problem := range compiler.checkBlock(t, page.Path, block) {
				t.Error(problem)
			}
		}
	}
	if checked == 0 {
		t.Error("the manual has no Go code")
	}

	for snippet, want := range map[string]string{
		"k := expect.Neww(t, config)\n":                                 "undefined: expect.Neww",
		"expect.New(t, config).Deploymnt(\"shop\", \"web\")\n":          "Deploymnt undefined",
		"env, err := framework.NewEnv(config)\n":                        "not enough arguments",
		"var _ = replicas.Config{MinRedy: 2}\n":                         "unknown field MinRedy",
		"var _ framework.Measurement = spread.Config{}\n":               "does not implement",
		"import \"" + module + "/gone\"\n\nvar _ = gone.Anything\n":     "could not import",
		"// reports/planted.go\npackage reports\n\nvar _ Verdict = 1\n": "cannot use 1",
		"if {\n": "missing condition",
	} {
		problems := strings.Join(compiler.checkBlock(t, "planted.md", manual.Block{Line: 1, Text: snippet}), "\n")
		if !strings.Contains(problems, want) {
			t.Errorf("the planted mistake %q gave %q, want %q", snippet, problems, want)
		}
	}
}

// compiler type-checks Go code against the compiled packages of this checkout.
type compiler struct {
	files *token.FileSet
	// imports gives the import path of each package name that a snippet may use.
	imports  map[string]string
	compiled types.Importer
	// examples holds the packages of the example module that have been checked.
	examples map[string]*types.Package
}

func newCompiler(t *testing.T) *compiler {
	c := &compiler{files: token.NewFileSet(), imports: maps.Clone(otherImports), examples: map[string]*types.Package{}}
	args := []string{"list", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race") // reuses the packages that go test has built
	}
	args = append(args, "github.com/onsi/ginkgo/v2", "github.com/onsi/gomega", "k8s.io/client-go/kubernetes", "k8s.io/utils/ptr")
	for name, pkg := range publicPackages(t) {
		if name != "main" && !strings.HasPrefix(pkg.dir, "examples/") && !strings.HasPrefix(pkg.dir, "hack/") {
			c.imports[name] = path.Join(module, pkg.dir)
			args = append(args, c.imports[name])
		}
	}

	var stderr strings.Builder
	list := exec.CommandContext(t.Context(), "go", args...)
	list.Stderr = &stderr
	out, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &stderr)
	}
	exportFiles := map[string]string{}
	for line := range strings.Lines(string(out)) {
		importPath, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		exportFiles[importPath] = file
	}
	c.compiled = importer.ForCompiler(c.files, "gc", func(importPath string) (io.ReadCloser, error) {
		return os.Open(exportFiles[importPath])
	})
	return c
}

// Import implements [types.Importer].
func (c *compiler) Import(importPath string) (*types.Package, error) {
	if pkg := c.examples[importPath]; pkg != nil {
		return pkg, nil
	}
	return c.compiled.Import(importPath)
}

// checkExample checks one package of the example module, and lets later code import that package.
func (c *compiler) checkExample(t *testing.T, root, dir string) []string {
	paths, _ := filepath.Glob(filepath.Join(root, dir, "*.go")) // a bad pattern matches nothing
	sources := map[string]string{}
	for _, file := range paths {
		isTestOfLibrary := dir != "." && strings.HasSuffix(file, "_test.go")
		if !isTestOfLibrary {
			sources[file] = contents(t, file)
		}
	}
	if len(sources) == 0 {
		t.Fatalf("%s has no Go files in %s", root, dir)
	}
	importPath := path.Join(exampleModule, dir)
	pkg, problems := c.check(importPath, sources)
	c.examples[importPath] = pkg
	return problems
}

var fileNameComment = regexp.MustCompile(`^// (\S+\.go)\n`)

// checkBlock checks a block of the manual. A block whose first line is a path, such as "// spread/spread.go", is a whole file.
// If the checkout has a package in that file's folder, the block is checked as one more file of that package.
func (c *compiler) checkBlock(t *testing.T, page string, block manual.Block) []string {
	name := fileNameComment.FindStringSubmatch(block.Text)
	if name == nil {
		return c.checkSnippet(page, block)
	}
	sources := map[string]string{name[1]: fmt.Sprintf("//line %s:%d\n%s", page, block.Line+1, block.Text)}
	dir := filepath.Join("..", filepath.Dir(name[1]))
	if pkg, err := build.ImportDir(dir, 0); err == nil && pkg.Name != "main" {
		for _, file := range pkg.GoFiles {
			sources[file] = contents(t, filepath.Join(dir, file))
		}
	}
	_, problems := c.check("file", sources)
	return problems
}

var (
	importClause     = regexp.MustCompile(`^import (?:\([^)]*\)|".*")\n`)
	topLevelKeyword  = regexp.MustCompile(`^\s*(?://.*\n)*(?:var|func|type) `)
	packageQualifier = regexp.MustCompile(`\b([a-z]\w*)\.[A-Z]`)
)

// checkSnippet completes a block of the manual to a file, and checks that file.
// A block is either top-level declarations, or statements of a function that returns an error.
func (c *compiler) checkSnippet(page string, block manual.Block) []string {
	ownImports := importClause.FindString(block.Text)
	code := strings.TrimPrefix(block.Text, ownImports)

	var file strings.Builder
	file.WriteString("package snippet\nimport . \"github.com/onsi/ginkgo/v2\"\nimport . \"github.com/onsi/gomega\"\n" + ownImports)
	for _, use := range packageQualifier.FindAllStringSubmatch(code, -1) {
		importPath, known := c.imports[use[1]]
		if known && !strings.Contains(file.String(), `"`+importPath+`"`) {
			fmt.Fprintf(&file, "import %s %q\n", use[1], importPath)
		}
	}
	file.WriteString(readersConfig)
	position := fmt.Sprintf("//line %s:%d\n", page, block.Line+1+strings.Count(ownImports, "\n"))
	if topLevelKeyword.MatchString(code) {
		file.WriteString(position + code)
	} else {
		file.WriteString("func _() error {\n" + position + code + "return nil\n}\n")
	}
	_, problems := c.check("snippet", map[string]string{"snippet.go": file.String(), "reader.go": readersOwn})
	return problems
}

var unusedName = regexp.MustCompile(`declared and not used|imported (?:as \w+ )?and not used`)

// check type-checks one package, given the text of each file. An unused variable or import is no problem in an example.
func (c *compiler) check(importPath string, sources map[string]string) (pkg *types.Package, problems []string) {
	var files []*ast.File
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		file, err := parser.ParseFile(c.files, name, sources[name], parser.SkipObjectResolution)
		if err != nil {
			return nil, []string{err.Error()}
		}
		files = append(files, file)
	}
	config := types.Config{Importer: c, Error: func(err error) {
		if !unusedName.MatchString(err.Error()) {
			problems = append(problems, err.Error())
		}
	}}
	pkg, _ = config.Check(importPath, c.files, files, nil) // config.Error has had every error
	return pkg, problems
}
