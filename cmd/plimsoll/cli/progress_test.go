package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestALogGetsPlainLinesAndAHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		shown := startProgress(&out, nil, true)
		shown.log("pass  a\n::error::\x1b[2J")
		shown.setStatus("waiting")
		time.Sleep(45 * time.Second)
		shown.stop()
		if want := "[   0.0s] pass  a ::error:: [2J\n[  30.0s] ... waiting\n"; out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	})
}

func TestATerminalKeepsOneLineThatFitsAndEndsClean(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		shown := &progress{out: &out, began: time.Now(), width: func() int { return 20 }, stopped: make(chan struct{})}
		shown.setStatus("a step with a long name")
		shown.log("done")
		shown.stop()
		const status = eraseLine + "[   0.0s] ... a ste"
		if want := status + eraseLine + "[   0.0s] done\n" + status + eraseLine; out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	})
}
