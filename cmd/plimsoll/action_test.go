//go:build unix

package main

import (
	"os"
	"path/filepath"
	"testing"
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
"run list") echo "$LAST_RUN";;
api*) test -n "$KEPT" && echo "$KEPT";;
"run download") test "$KEPT" = true && cp -R kept kept-base;;
esac`), 0o700))
	step := func(name string, env ...string) *process {
		common := []string{"PATH=" + d.dir + ":" + os.Getenv("PATH"), "PLIMSOLL_CACHE=" + d.dir, "RUNNER_TEMP=" + d.dir, "ARTIFACT=kept",
			"GITHUB_REPOSITORY=a/b", "GITHUB_WORKFLOW=w", "GITHUB_BASE_REF=main", "BASELINE=", "POLICY="}
		return d.launch("env", append(append(common, env...), script, name)...)
	}
	step("run", "SCENARIO=a b.yaml", "REPEAT=1", "ARGS=--kubeconfig k\n  --quiet").ends(0, "PASS")
	step("compare", "LAST_RUN=").ends(0, "::warning::", "no base runs")
	step("compare", "LAST_RUN=7", "KEPT=false").ends(0, "have expired", "no base runs")
	step("compare", "LAST_RUN=7", "KEPT=").ends(1) // an API that fails is not a missing baseline
	step("compare", "LAST_RUN=7", "KEPT=true").ends(0, "against 1 base run")
	step("compare", "BASELINE=absent").ends(2, "absent")
}
