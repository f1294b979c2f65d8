//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/internal/cachedir"
	"github.com/plimsoll/plimsoll/reports"
)

// This runs the script behind action.yml as GitHub would, with a stand-in for gh.
func TestTheActionRunsAndCompares(t *testing.T) {
	d := newDesk(t).withCluster()
	script, err := filepath.Abs("../../hack/action.sh")
	d.must(err)
	d.must(os.Mkdir(d.path("programs"), 0o700))
	d.must(os.Symlink(d.self(), d.path("programs/plimsoll")))
	d.write("a b.yaml", strict+countsLeases)
	d.must(os.WriteFile(d.path("gh"), []byte(`#!/bin/sh
case "$1 $2" in
"run list") case "$*" in *"--branch release/1 "*) echo "$LAST_RUN";; esac;;
api*) test -n "$KEPT" && echo "$KEPT";;
"run download") test "$KEPT" = true && cp -R kept kept-base;;
esac`), 0o700))
	step := func(name string, env ...string) *process {
		common := []string{"PATH=" + d.dir + ":" + os.Getenv("PATH"), "PLIMSOLL_CACHE=" + d.dir, "RUNNER_TEMP=" + d.dir, "ARTIFACT=kept",
			"GITHUB_REPOSITORY=a/b", "GITHUB_WORKFLOW=w", "GITHUB_BASE_REF=release/1", "BASELINE=", "POLICY="}
		return d.launch("env", append(append(common, env...), script, name)...)
	}
	step("run", "SCENARIO=a b.yaml", "REPEAT=1", "ARGS=--kubeconfig k\n  --quiet").ends(0, "PASS")
	step("compare", "LAST_RUN=").ends(3, "::error::", "no reports")
	step("compare", "LAST_RUN=7", "KEPT=false").ends(3, "have expired")
	step("compare", "LAST_RUN=7", "KEPT=").ends(1) // an API that fails is not a missing baseline
	step("compare", "LAST_RUN=7", "KEPT=true").ends(0, "against 1 base run")
	step("compare", "BASELINE=absent").ends(2, "absent")

	queue := []string{"GITHUB_BASE_REF=", "GITHUB_EVENT_NAME=merge_group", "GITHUB_REF=refs/heads/gh-readonly-queue/release/1/pr-9-0a1b", "LAST_RUN=7"}
	step("compare", append(queue, "KEPT=false")...).ends(3, "have expired")
	step("compare", append(queue, "KEPT=true")...).ends(0, "against 1 base run")
	step("compare", append(queue, "GITHUB_REF=")...).ends(1, "does not name its base branch")
	step("compare", "GITHUB_BASE_REF=", "GITHUB_EVENT_NAME=push").ends(0) // it makes the baseline
}

func TestTheActionBuildsBothSides(t *testing.T) {
	d := newDesk(t).withCluster()
	script, err := filepath.Abs("../../hack/action.sh")
	d.must(err)
	d.must(os.Mkdir(d.path("programs"), 0o700))
	d.must(os.Symlink(d.self(), d.path("programs/plimsoll")))
	d.write("s.yaml", strict+countsLeases+`steps:
- exec: {command: "grep works '{{.Checkout}}/built'"}
`)
	d.write("gitconfig", "[user]\nname = a\nemail = a@example.com\n[protocol \"file\"]\nallow = always\n")
	config := "GIT_CONFIG_GLOBAL=" + d.path("gitconfig")
	d.launch("env", config, "sh", "-ec", `git init -q library && touch library/part && git -C library add part && git -C library commit -qm part
git init -q . && git submodule add -q "$PWD/library" vendored
echo works >source && git add source && git commit -qm base && echo broken >source`).ends(0)
	step := func(name string, env ...string) *process {
		common := []string{"PLIMSOLL_CACHE=" + d.dir, "RUNNER_TEMP=" + d.dir, "ARTIFACT=out", "GITHUB_BASE_REF=main", "BASE_COMMIT=HEAD",
			config, "BUILD=cat source vendored/part >built", "BUDGET=5", "POLICY=", "SCENARIO=s.yaml", "ARGS=--kubeconfig k"}
		return d.launch("env", append(append(common, env...), script, name)...)
	}
	step("build", "BUILD=false; true").ends(1)
	step("build", "BASELINE=stored").ends(2, "build or baseline")
	step("build").ends(0)
	step("run").ends(1, "1 new run against 1 base run", "the new run")
	if base := d.report("out/base/run-1"); base.Verdict != reports.Pass {
		t.Errorf("the base side did not run its own build: %s", base.Reason)
	}
}

// actionStep returns the line that action.yml runs in the step which ends with this argument of the script.
func (d *desk) actionStep(argument string) string {
	d.Helper()
	action, err := os.ReadFile("../../action.yml")
	d.must(err)
	line := regexp.MustCompile(`run: '(.*action.sh" ` + argument + `)'\n`).FindSubmatch(action)
	if line == nil {
		d.Fatalf("action.yml has no step that ends with %s", argument)
	}
	return string(line[1])
}

// GitHub's runner cancels a step by signalling only the step's own process: SIGINT, and later SIGTERM.
func TestACancelledJobUndoesItsFaultsReportsAndCleansUp(t *testing.T) {
	d := newDesk(t).withCluster()
	d.write("s.yaml", strict+countsLeases+`steps:
- apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}
- fault: `+taint("cancelled")+`
- exec: {command: touch ready}
- sleep: 1h
teardown:
- exec: {command: "touch tearing-down; sleep 600"}
`)
	// The cache holds the program already, as after an earlier job. It shares the tests' records of runs and kept clusters.
	source, err := filepath.Abs("../..")
	d.must(err)
	cache, err := cachedir.Path("")
	d.must(err)
	d.must(os.MkdirAll(d.path("cache/programs"), 0o700))
	d.must(os.MkdirAll(d.path("action/hack"), 0o700))
	d.must(os.Symlink(filepath.Join(source, "hack/action.sh"), d.path("action/hack/action.sh")))
	program := fmt.Sprintf("#!/bin/sh\nPLIMSOLL_CACHE='%s' exec '%s' \"$@\"\n", cache, d.self())
	d.must(os.WriteFile(d.path("cache/programs/plimsoll"), []byte(program), 0o700))
	d.write("cache/programs/plimsoll.source", d.launch(d.path("action/hack/action.sh"), "key").ends(0).stdout.String())
	step := func(argument string) *process {
		d.write("step.sh", d.actionStep(argument)+"\n")
		return d.launch("env", "PLIMSOLL_CACHE="+d.path("cache"), "RUNNER_TEMP="+d.dir, "ARTIFACT=out", "GITHUB_PATH="+d.path("path"),
			"GITHUB_ACTION_PATH="+d.path("action"), "SCENARIO=s.yaml", "REPEAT=2", "ARGS=--kubeconfig k", "bash", "-e", "step.sh")
	}
	step("cleanup").ends(0) // a job may be cancelled before its first run

	run := step("run")
	d.await("ready")
	d.must(run.Process.Signal(syscall.SIGINT))
	d.await("tearing-down")
	if _, marks := d.traces("out/run-1"); marks != 0 {
		t.Error("the fault was not undone before the teardown")
	}
	time.Sleep(2 * time.Second) // a signal within a second of the first counts as the same one
	d.must(run.Process.Signal(syscall.SIGTERM))
	run.ends(-1)

	report := d.report("out/run-1")
	if report.Verdict != reports.Inconclusive || !report.Run.Interrupted || len(report.Measurements) != 1 || !report.Faults[0].Undone {
		t.Errorf("got %+v", report)
	}
	d.await("out/run-1/junit.xml")
	if objects, _ := d.traces("out/run-1"); objects == 0 {
		t.Fatal("the run left nothing for the action to clean up")
	}
	step("cleanup").ends(0, "nothing is known to be left of run "+report.Run.ID)
	d.leftNothing("out/run-1")
}
