package operator

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// The source is searched as text. A parser would make every run of Plimsoll larger, and these forms are regular.
var (
	lineComment = regexp.MustCompile(`(?m)^\s*//.*$`)
	mainClause  = regexp.MustCompile(`(?m)^package main\b`)
	flagCall    = regexp.MustCompile(`\.(?:String|Int|Int32|Uint|Bool)(?:Var)?P?\(\s*(?:&[\w.]+,\s*)?"([\w-]+)"\s*,`)
	builderCall = regexp.MustCompile(`\b(For|Owns)\(\s*&(?:\w+\.)?(\w+)\{`)
)

// mainPackage is a Go program of the project.
type mainPackage struct {
	dir, module string
	source      string
	flags       []string
}

// mainPackages leaves out the folders of tools and examples.
func (p *project) mainPackages() (packages []*mainPackage) {
	sources := map[string]string{}
	for _, file := range p.goFiles {
		if containsAny("/"+file, "/hack/", "/tools/", "/examples/", "/docs/") {
			continue
		}
		if text := p.text(file); mainClause.MatchString(text) && !strings.Contains(text, "//go:build ignore") {
			sources[path.Dir(file)] += lineComment.ReplaceAllString(text, "")
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(sources)) {
		found := &mainPackage{dir: dir, module: cmp.Or(p.moduleOf(dir), "."), source: sources[dir]}
		for _, match := range flagCall.FindAllStringSubmatch(found.source, -1) {
			found.flags = append(found.flags, match[1])
		}
		packages = append(packages, found)
	}
	return packages
}

// mainOf returns the package that a container most likely runs, or nil if there is none or a tie.
// names are those of the container's program and image, flags are those that it is given, and manifests is where it is defined.
func (p *project) mainOf(names, flags []string, manifests string) *mainPackage {
	found := best(p.mainPackages(), func(m *mainPackage) int {
		score := pointsIf(slices.Contains(names, path.Base(m.dir)), 6) + pointsIf(strings.Contains(m.source, "NewManager("), 4) +
			pointsIf(m.dir == m.module || m.dir == path.Join(m.module, "cmd") || isManagerName(path.Base(m.dir)), 2) +
			pointsIf(p.holds(m.module, manifests), 1) + pointsIf(m.dir != m.module && p.holds(m.dir, manifests), 8)
		for _, flag := range flags {
			score += pointsIf(slices.Contains(m.flags, flag), 2)
		}
		return score
	})
	if len(found) != 1 {
		return nil
	}
	return found[0]
}

// usesControllerRuntime reports whether a package's module depends on controller-runtime, or the package names it.
func (p *project) usesControllerRuntime(m *mainPackage) bool {
	return strings.Contains(m.source+p.text(path.Join(m.module, "go.mod")), "sigs.k8s.io/controller-runtime")
}

// ownedKinds returns, for each kind that a controller is built For, the kinds that the controller Owns.
func (p *project) ownedKinds() map[string][]string {
	owned := map[string][]string{}
	for _, file := range p.goFiles {
		text, owner := p.text(file), ""
		if !strings.Contains(text, "Owns(") {
			continue
		}
		for _, match := range builderCall.FindAllStringSubmatch(lineComment.ReplaceAllString(text, ""), -1) {
			if match[1] == "For" {
				owner = match[2]
			} else if !slices.Contains(owned[owner], match[2]) {
				owned[owner] = append(owned[owner], match[2])
			}
		}
	}
	return owned
}
