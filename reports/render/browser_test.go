//go:build browser

package render_test

import (
	"context"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/reports/internal/reporttest"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/reports/store"
)

// inspector measures each framed page. A frame's color-scheme is what its page takes for the user's preference.
const inspector = `<pre id="found"></pre><script>
onload = () => {
  const light = colour => {
    const [r, g, b] = colour.match(/[\d.]+/g).map(v => v / 255).map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  found.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    all("details").forEach(d => d.open = true);
    const paper = light(getComputedStyle(page.body).backgroundColor);
    const contrast = e => { const ink = light(getComputedStyle(e).color); return (Math.max(ink, paper) + 0.05) / (Math.min(ink, paper) + 0.05) };
    const edges = all("#timeline .plot, #timeline .lane").map(e => e.getBoundingClientRect()).map(r => r.left + " " + r.right);
    return {
      Name: frame.name, Paper: paper, Text: page.body.innerText,
      Overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      Contrast: Math.min(...all("h1, .verdict, .muted, .badge, a, td, dt, .x span").map(contrast)),
      Lines: all(".line").filter(e => e.getBoundingClientRect().width > 0 && getComputedStyle(e).stroke != "none").length,
      TimeAxes: new Set(edges).size,
      Limits: all(".line.limit").filter(e => e.getTotalLength() > 0 && getComputedStyle(e).stroke != "none").length,
      Links: all("a").filter(a => !(a.hash && page.getElementById(a.hash.slice(1)))).map(a => a.href),
      Foreign: all("script, img, iframe, form").length + frame.contentWindow.performance.getEntriesByType("resource").length,
    };
  }));
};
</script>`

func dumpDOM(t *testing.T, address string) string {
	t.Helper()
	var browser string
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil && browser == "" {
			browser = path
		}
	}
	if browser == "" {
		t.Fatal("there is no chromium on PATH")
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + t.TempDir(), "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var stderr strings.Builder
	command := exec.CommandContext(ctx, browser, append(args, address)...)
	command.Stderr, command.WaitDelay = &stderr, 10*time.Second
	dom, err := command.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &stderr)
	}
	return string(dom)
}

func TestPagesInABrowser(t *testing.T) {
	real, err := store.Read("../testdata/v1/report.json")
	ok(t, err)
	hostile := hostileOutputs(t, reporttest.Hostile)
	folder := folderOf(append(hostileFileNames(), "trial-1/report.html", "trial-7/report.html", "process-operator-0.log")...)
	pages := map[string]struct {
		html, starts, shows            string
		lines, timeAxes, limits, links int
	}{
		"real":               {rendered(t, render.Write, "html", real), "PASS", "How far to trust this run", 2, 1, 0, 0},
		"comparison":         {rendered(t, render.WriteComparison, "html", compared(t, rollouts(5, 0.1), rollouts(5, 0.3))), "FAIL", "schedule.p50 of pods regressed from", 2, 1, 17, 0},
		"hostile":            {hostile["run.html"], "FAIL", "<script>alert(1)</script><img src=x>", 2, 1, 0, 0},
		"hostile-comparison": {hostile["comparison.html"], "FAIL", "<script>alert(1)</script><img src=x>", 2, 1, 0, 0},
		"limits":             {pageIn(t, folder, limited(t, "startup.p99 < 1s", "ready.max <= 250")), "PASS", "p99 < 1s", 2, 1, 3, len(folder)},
		"exploration":        {pageIn(t, folder, explored()), "FAIL", "The report of trial-7", 0, 0, 0, len(folder) + 3},
		"search":             {pageIn(t, folder, searched(2, 2)), "PASS", "limit: startup.p99 < 2s", 2, 0, 1, len(folder) + 2},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		if r.URL.Path != "/" {
			_, _ = io.WriteString(w, pages[r.URL.Path[1:]].html)
			return
		}
		for name := range pages {
			for _, look := range []string{"light 1200", "dark 1200", "light 360"} {
				scheme, width, _ := strings.Cut(look, " ")
				fmt.Fprintf(w, `<iframe name="%s %s" src="/%[1]s" width="%[3]s" height="900" style="color-scheme:%[4]s"></iframe>`, name, look, width, scheme)
			}
		}
		_, _ = io.WriteString(w, inspector)
	}))
	defer server.Close()

	var frames []struct {
		Name, Text                         string
		Paper, Contrast                    float64
		Overflow, Lines, TimeAxes, Foreign int
		Limits                             int
		Links                              []string
	}
	found := regexp.MustCompile(`(?s)<pre id="found">(.*?)</pre>`).FindStringSubmatch(dumpDOM(t, server.URL))
	if found == nil || json.Unmarshal([]byte(html.UnescapeString(found[1])), &frames) != nil || len(frames) != 3*len(pages) {
		t.Fatalf("the browser gave %q", found)
	}
	leadsNowhere := func(link string) bool {
		address, err := url.Parse(link)
		return err != nil || !strings.HasPrefix(link, server.URL+"/") || folder[address.Path[1:]] == nil
	}
	for _, f := range frames {
		page := pages[strings.Fields(f.Name)[0]]
		for problem, is := range map[string]bool{
			"does not lead with the verdict":     !strings.HasPrefix(f.Text, page.starts),
			"does not show " + page.shows:        !strings.Contains(f.Text, page.shows),
			"ignores the colour scheme":          (f.Paper < 0.1) != strings.Contains(f.Name, "dark"),
			"has text that is too faint":         f.Contrast < 4.5,
			"scrolls sideways":                   f.Overflow > 0,
			"draws too few lines":                f.Lines < page.lines,
			"does not share its time axis":       f.TimeAxes != page.timeAxes,
			"draws too few limits":               f.Limits < page.limits,
			"has too few or too many links":      len(f.Links) != page.links,
			"has a link that leads to no file":   slices.ContainsFunc(f.Links, leadsNowhere),
			"loads or runs something of its own": f.Foreign > 0,
		} {
			if is {
				shown := f
				shown.Text = ""
				t.Errorf("the page %s: %+v", problem, shown)
			}
		}
	}
}
