//go:build unix

package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %.100q (%v), want %.100q", path, got, err, want)
	}
}

func TestOutputReplacesNoFile(t *testing.T) {
	t.Parallel()
	smoke := filepath.Join(released, "recordings", "smoke")
	for _, command := range [][]string{{"report", smoke}, {"trend", smoke}, {"compare", "absent", smoke, "--allow-missing-base"}} {
		in := folderWith(t, map[string]string{"mine": "mine", "empty": ""})
		must(t, os.Symlink("mine", in("link")))
		must(t, os.Symlink("target", in("broken")))
		to := func(path string, more ...string) []string { return append(append(command, "--output", path), more...) }
		wantOutput(t, 2, "would overwrite", to(in("mine"))...)
		wantOutput(t, 2, "would overwrite", to(in("link"))...)
		wantOutput(t, 2, "exists already", to(in("broken"))...)
		wantContent(t, in("mine"), "mine")

		wantOutput(t, 0, "", to(os.DevNull)...)
		text := wantOutput(t, 0, "", command...)
		for _, name := range []string{"empty", "new", "new"} { // to write the same again changes nothing
			wantOutput(t, 0, "", to(in(name))...)
			wantContent(t, in(name), text)
		}
		wantOutput(t, 2, "would overwrite", to(in("new"), "--format", "json")...)
	}
}

func TestAReportFolderWithSomebodysFileIsRefusedBeforeTheRun(t *testing.T) {
	t.Parallel()
	smoke := filepath.Join(released, "recordings", "smoke")
	common := []string{"report.json", "junit.xml", "report.html"}
	for command, names := range map[string][]string{
		"run smoke":                              append(common, "recording.zst"),
		"observe --for 1s --measure LeaseCount":  append(common, "recording.zst"),
		"search load-line --vary Pods=1..9":      append(common, "search.json", "trial-1"),
		"replay " + smoke + " --format markdown": common,
	} {
		for _, name := range names {
			in := folderWith(t, map[string]string{name: "mine"})
			wantOutput(t, 2, "^plimsoll: [^\n]* already[^\n]*name another folder[^\n]*\n$", append(strings.Fields(command), "--report-dir", in("."))...)
			wantContent(t, in(name), "mine")
			if entries, _ := os.ReadDir(in(".")); len(entries) != 1 {
				t.Errorf("%s left %v", command, entries)
			}
		}
	}
}

func TestExpandedConfigsReplaceNoFile(t *testing.T) {
	t.Parallel()
	in := folderWith(t, map[string]string{
		"generatedConfig_a-b.yaml": "mine",
		"one.yaml":                 "name: a/b\nsteps: [{sleep: 1ms}]",
		"two.yaml":                 "name: a-b\nsteps: [{sleep: 2ms}]",
	})
	for range 2 {
		wantOutput(t, 0, "valid", "--testconfig", in("one.yaml"), "--testconfig", in("two.yaml"), "--dry-run", "--seed=1", "--report-dir", in("."))
	}
	wantContent(t, in("generatedConfig_a-b.yaml"), "mine")
	wantFile(t, in("generatedConfig_a-b-2.yaml"), "1ms")
	wantFile(t, in("generatedConfig_a-b-3.yaml"), "2ms")
	if entries, _ := os.ReadDir(in(".")); len(entries) != 5 {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestOnlyAnUnchangedKubeconfigOfPlimsollsIsReplaced(t *testing.T) {
	t.Parallel()
	const lookalike = "current-context: plimsoll-perf\nclusters: [{name: c}]\nusers: [{name: u}]\ncontexts: [{name: plimsoll-perf}]\n"
	ours := string(withMark([]byte(lookalike), "gone"))
	for content, replaceable := range map[string]bool{
		"":                                      true,
		ours:                                    true,
		lookalike:                               false,
		ours + "preferences: {}\n":              false,
		strings.Replace(ours, ": u", ": me", 1): false,
	} {
		path := folderWith(t, map[string]string{"k": content})("k")
		file, err := reserveKubeconfig(t.Context(), path, "new")
		if (err == nil) != replaceable {
			t.Fatalf("%q: got %v", content, err)
		}
		if replaceable {
			file.release()
		}
		wantContent(t, path, content)
	}
}

func TestWhatCommandsWriteAmongRunsDoesNotCountAsARun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.CopyFS(filepath.Join(dir, "run-1"), os.DirFS(filepath.Join(released, "recordings", "smoke"))))
	wantOutput(t, 0, "", "report", dir, "--format", "perfdata", "-o", filepath.Join(dir, "perf.json"))
	wantOutput(t, 0, "", "trend", dir, "--format", "json", "-o", filepath.Join(dir, "trend.json"))
	wantOutput(t, 0, "", "compare", "absent", dir, "--allow-missing-base", "--format", "json", "-o", filepath.Join(dir, "compared.json"))
	wantOutput(t, 0, "^PASS  smoke", "report", dir)
	wantOutput(t, 2, "not a Plimsoll report, but a comparison", "report", filepath.Join(dir, "compared.json"))
	wantOutput(t, 0, "Pods passes at 4", "report", filepath.Join(released, "search", "search.json"))
}
