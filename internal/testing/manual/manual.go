// Package manual hands the examples in the README and under docs to the tests that check them.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Page is a Markdown file.
type Page struct {
	Path   string
	Blocks []Block
	// Prose is what stands outside the blocks.
	Prose string
}

// Block is fenced code.
type Block struct {
	Line           int
	Language, Text string
	// File is the name that a first line such as "# web.yaml" gives it.
	File string
}

var (
	fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")
	named  = regexp.MustCompile(`^# (\S+\.yaml)\n`)
)

// Pages reads the whole manual of the checkout at root.
func Pages(t testing.TB, root string) []Page {
	t.Helper()
	var pages []Page
	for _, pattern := range []string{"README.md", "CHANGELOG.md", "docs/*.md", "docs/*/*.md", "docs/reference/*/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(root, pattern)) // a bad pattern matches nothing
		if len(paths) == 0 {
			t.Fatalf("%s has no %s", root, pattern)
		}
		for _, path := range paths {
			pages = append(pages, Read(t, path))
		}
	}
	return pages
}

// Read reads one page.
func Read(t testing.TB, path string) Page {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	text := string(data)
	page := Page{Path: path, Prose: fenced.ReplaceAllString(text, "")}
	for _, at := range fenced.FindAllStringSubmatchIndex(text, -1) {
		block := Block{Line: strings.Count(text[:at[0]], "\n") + 1, Language: text[at[2]:at[3]], Text: text[at[4]:at[5]]}
		if name := named.FindStringSubmatch(block.Text); name != nil {
			block.File = name[1]
		}
		page.Blocks = append(page.Blocks, block)
	}
	if strings.Contains(page.Prose, "```") {
		t.Fatalf("%s has a code block that is indented or not closed, so no test sees it", path)
	}
	return page
}

var (
	call   = regexp.MustCompile(`(?m)^[ \t$]*(?:\w+=\S* )*(?:bin/)?plimsoll (.*)$`)
	word   = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"])+`)
	quoted = regexp.MustCompile(`'[^']*'|"[^"]*"`)
)

// Commands returns the arguments of each call of plimsoll in a piece of shell, up to a comment, pipe or redirection.
func Commands(shell string) [][]string {
	var commands [][]string
	shell = strings.NewReplacer("\\\n", " ", "&& plimsoll ", "\nplimsoll ").Replace(shell)
	for _, line := range call.FindAllStringSubmatch(shell, -1) {
		var args []string
		for _, w := range word.FindAllString(line[1], -1) {
			if strings.ContainsAny(w[:1], "#>|&;") {
				break
			}
			args = append(args, quoted.ReplaceAllStringFunc(w, func(q string) string { return q[1 : len(q)-1] }))
		}
		commands = append(commands, args)
	}
	return commands
}
