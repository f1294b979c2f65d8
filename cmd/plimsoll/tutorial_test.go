//go:build unix

package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/testing/manual"
)

// varies matches what differs between runs: times, generated names, and the cluster's version and size.
var varies = regexp.MustCompile(`[\d.]+(µs|ms|s)\b|\bweb-[a-z0-9]{8,10}(-[a-z0-9]{5})?\b|v1\.\d+\.\d+|(\d+ of )?\d+ nodes`)

func steady(text string) string {
	return strings.Join(strings.Fields(varies.ReplaceAllString(text, "*")), " ")
}

// The tutorial's files are saved and its commands run, in order. All the output that it shows must be in the real one.
func TestTheTutorialHappensAsWritten(t *testing.T) {
	testcluster.SkipIfShort(t)
	d := newDesk(t).withCluster()
	output, shown := "", 0
	page := manual.Read(t, "../../docs/tutorial.md")
	for i, block := range page.Blocks {
		switch block.Language {
		case "yaml":
			d.write(block.File, block.Text)
		case "sh":
			code := 0
			if i+1 < len(page.Blocks) && strings.HasPrefix(page.Blocks[i+1].Text, "FAIL") {
				code = 1
			}
			for _, args := range manual.Commands(block.Text) {
				if args[0] == "run" {
					args = append(args, "--kubeconfig", "k")
				}
				p := d.start(args...).ends(code)
				output = p.stdout.String() + p.stderr.String()
			}
		case "text":
			for part := range strings.Lines(strings.ReplaceAll(block.Text, "...", "\n")) {
				shown++
				if !strings.Contains(steady(output), steady(part)) {
					t.Errorf("tutorial.md:%d shows %q, but the output is:\n%s", block.Line, part, output)
				}
			}
		}
	}
	if shown == 0 {
		t.Error("the tutorial shows no output")
	}
}
