package processes_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

func TestValidate(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*processes.Spec){
		"needs a name":         func(s *processes.Spec) { s.Name = "../x" },
		"needs a command":      func(s *processes.Spec) { s.Command = nil },
		"from 1 to 100":        func(s *processes.Spec) { s.Replicas = 1e6 },
		"never or always":      func(s *processes.Spec) { s.Restart = "Sometimes" },
		"NAMESPACE/NAME":       func(s *processes.Spec) { s.ServiceAccount = "manager" },
		"two ports":            func(s *processes.Spec) { s.Ports = []string{"health", "health=80"} },
		"NAME=NUMBER":          func(s *processes.Spec) { s.Ports = []string{"health=http"} },
		"only one replica":     func(s *processes.Spec) { s.Ports, s.Replicas = []string{"health=8081"}, 2 },
		"ready.port is":        func(s *processes.Spec) { s.Ready.Port = "helth" },
		"begin with a slash":   func(s *processes.Spec) { s.Ready.Path = "readyz" },
		"webhook.port is":      func(s *processes.Spec) { s.Webhook = &processes.Webhook{Service: "a/b"} },
		"add metrics to ports": func(s *processes.Spec) { s.Files = map[string]string{"a": "$(PORT_METRICS)"} },
		"plain file name":      func(s *processes.Spec) { s.Files = map[string]string{"../a": ""} },
		"set by Plimsoll":      func(s *processes.Spec) { s.Env = map[string]string{"KUBECONFIG": "mine"} },
		"needs the local":      func(s *processes.Spec) { s.Webhook = &processes.Webhook{Service: "a/b", Port: "health"} },
	} {
		spec := toySpec()
		change(&spec)
		if err := errors.Join(spec.Validate(), spec.Supported(clusters.Kind)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEachReplicaGetsItsOwnValues(t *testing.T) {
	t.Parallel()
	r, spec := newRig(t), toySpec()
	spec.Replicas, spec.Env, spec.Files = 2, map[string]string{"GREETING": "hello-$(REPLICA)"}, map[string]string{"config": "port: $(PORT_HEALTH)"}
	spec.Command = append(spec.Command, "$(GREETING)", "$(date)", "$$(REPLICA)", "$HOME;")
	r.start(spec)
	runs := r.Runs("toy")
	if len(runs) != 2 || runs[0].Ports["health"] == runs[1].Ports["health"] {
		t.Fatalf("the runs are %+v", runs)
	}
	for i, run := range runs {
		want := fmt.Sprintf("[hello-%d $(date) $(REPLICA) $HOME;] hello-%[1]d, port: %d", i, run.Ports["health"])
		if got := r.logged(i, "arguments") + ", " + r.logged(i, "file"); got != want || run.State != processes.Ready {
			t.Errorf("replica %d is %s with %q, want %q", i, run.State, got, want)
		}
	}
	_, err := r.Start(t.Context(), spec)
	r.wants(err, "runs already")
	if len(r.Runs("toy")) != 2 {
		t.Error("the refused start disturbed the first")
	}
}

func TestAStartThatFailsSaysWhy(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	r.check(err)
	defer taken.Close()
	for want, change := range map[string]func(*processes.Spec){
		"cannot run no-such-program":    func(s *processes.Spec) { s.Command = []string{"no-such-program"} },
		"exited (exit status 3); its l": func(s *processes.Spec) { s.Command = []string{"sh", "-c", "exit 3"} },
		"was not ready after 50ms":      func(s *processes.Spec) { s.Ready.Path, s.Ready.Timeout = "/missing", 50*time.Millisecond },
		`"nobody" not found`:            func(s *processes.Spec) { s.ServiceAccount = r.namespace + "/nobody" },
		"address already in use":        func(s *processes.Spec) { s.Ports[0] = fmt.Sprint("health=", taken.Addr().(*net.TCPAddr).Port) },
	} {
		spec := toySpec()
		change(&spec)
		_, err := r.Start(t.Context(), spec)
		r.wants(err, want)
	}
}

func crash(run processes.Run) {
	_, _ = http.Get(fmt.Sprintf("http://127.0.0.1:%d/exit", run.Ports["health"])) // it exits without an answer
}

func TestAnExitIsAFailureUnlessItRestarts(t *testing.T) {
	t.Parallel()
	r, spec := newRig(t), toySpec()
	p := r.start(spec)
	crash(r.Runs("toy")[0])
	r.wants(p.Wait(t.Context()), "replica 0, exited (exit status 7)")
	r.check(p.Stop(t.Context()))

	spec.Restart = "always"
	p = r.start(spec)
	crash(r.Runs("toy")[0])
	testcluster.Eventually(t, func() error {
		if runs := r.Runs("toy"); len(runs) != 2 || !runs[0].Crashed || runs[1].State != processes.Ready {
			return fmt.Errorf("the runs are %+v", runs)
		}
		return nil
	})
	if p.Err() != nil {
		t.Error("a restart counts as a failure")
	}
}

func TestFaultsAreNoCrashes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var mu sync.Mutex
	var seen []processes.State
	r.Watch("toy", func(run processes.Run) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, run.State)
	})
	p := r.start(toySpec())
	answers := func(within time.Duration) bool {
		response, err := (&http.Client{Timeout: within}).Get(fmt.Sprintf("http://127.0.0.1:%d/readyz", r.Runs("toy")[0].Ports["health"]))
		return err == nil && response.Body.Close() == nil
	}

	resume, err := p.Pause(0)
	r.check(err)
	// The kernel stops a program's threads only once one of them has had the CPU.
	testcluster.Eventually(t, func() error {
		if answers(500 * time.Millisecond) {
			return errors.New("a paused replica answers")
		}
		return nil
	})
	r.check(resume(t.Context()))
	if !answers(time.Minute) {
		t.Error("it did not go on")
	}
	start, err := p.Kill(0)
	r.check(err)
	if answers(time.Minute) {
		t.Error("a killed replica answers")
	}
	r.check(start(t.Context()))

	runs := r.Runs("toy")
	if len(runs) != 2 || runs[0].Crashed || runs[0].CPU == 0 || !answers(time.Minute) || p.Err() != nil {
		t.Errorf("the runs are %+v", runs)
	}
	r.check(p.Stop(t.Context()))
	if want := []processes.State{"starting", "ready", "stopping", "paused", "ready", "stopping", "ended", "starting", "ready", "ended"}; !slices.Equal(seen, want) {
		t.Errorf("the states were %v, want %v", seen, want)
	}
}
