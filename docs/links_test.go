package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestRelativeLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	pages := 0
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		// The links in the reference's rules are checked in the pages that are generated from those rules.
		if entry.IsDir() && slices.Contains([]string{"testdata", ".git", "rules"}, entry.Name()) {
			return fs.SkipDir
		}
		if filepath.Ext(path) == ".md" {
			pages++
			for _, link := range deadLinks(t, path) {
				t.Errorf("%s links to %s, which does not exist", path, link)
			}
		}
		return nil
	})
	if err != nil || pages == 0 {
		t.Fatalf("read %d pages: %v", pages, err)
	}
}

func TestDeadLinksAreFound(t *testing.T) {
	t.Parallel()
	page := filepath.Join(t.TempDir(), "page.md")
	text := "# It's here\n[a](#its-here) [b](page.md#gone) [c](gone.md) [d](https://example.com) `[e](code)`\n"
	if err := os.WriteFile(page, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := deadLinks(t, page); !slices.Equal(got, []string{"page.md#gone", "gone.md"}) {
		t.Errorf("got %q", got)
	}
}

func deadLinks(t *testing.T, page string) (dead []string) {
	t.Helper()
	for _, match := range linkTarget.FindAllStringSubmatch(inlineCode.ReplaceAllString(prose(t, page), ""), -1) {
		link := match[1]
		if strings.Contains(link, ":") {
			continue
		}
		file, anchor, _ := strings.Cut(link, "#")
		target := page
		if file != "" {
			target = filepath.Join(filepath.Dir(page), file)
		}
		if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchors(t, target), anchor) {
			dead = append(dead, link)
		}
	}
	return dead
}

// anchors names a page's headings as GitHub does.
func anchors(t *testing.T, page string) (names []string) {
	t.Helper()
	for line := range strings.Lines(prose(t, page)) {
		if strings.HasPrefix(line, "#") {
			names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(strings.TrimLeft(line, "# ")), ""), " ", "-"))
		}
	}
	return names
}

func prose(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	var outside strings.Builder
	for i, part := range strings.Split(string(text), "\n```") {
		if i%2 == 0 {
			outside.WriteString(part)
		}
	}
	return outside.String()
}
