package processes_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/plimsoll/plimsoll/framework/internal/loopback"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/internal/errs"
)

func greetingUpgrade() processes.Upgrade {
	return processes.Upgrade{Process: "toy", Env: map[string]string{"GREETING": " of the new build"}}
}

// keepCalling has the API server call the webhook of denial without pause. stop returns an error if a call did not reach a replica.
func (r *rig) keepCalling() (stop func() error) {
	calling, end := context.WithCancel(r.Context())
	client := r.configMaps(r.cluster.Config())
	var callers errgroup.Group
	for range 4 {
		callers.Go(func() error {
			for calling.Err() == nil {
				// The webhook's failurePolicy is Ignore, so a failed call lets the object in.
				if answer := fmt.Sprint(create(r.Context(), client, rand.String(8))); !strings.Contains(answer, "denied by replica") {
					return errors.New("a call failed, and the create gave " + answer)
				}
			}
			return nil
		})
	}
	return func() error {
		end()
		return callers.Wait()
	}
}

func TestNoWebhookCallFailsDuringAnUpgrade(t *testing.T) {
	t.Parallel()
	const (
		overlap = "1 standby, 0 stopping"
		inTurn  = "0 stopping, 0 ended, 1 starting, 1 ready"
	)
	ports, err := loopback.FreePorts(2)
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		change func(*processes.Spec)
		// states is how the changes of the runs begin, each with its run's ID.
		states string
	}{
		"one replica":      {func(*processes.Spec) {}, overlap},
		"a fixed port":     {func(s *processes.Spec) { s.Ports[1] = fmt.Sprint("web-hook=", ports[0]) }, inTurn},
		"an unlisted port": {func(s *processes.Spec) { s.Env = map[string]string{"ALSO_LISTEN": loopback.Address(ports[1])} }, inTurn},
		"two replicas": {
			func(s *processes.Spec) { s.Replicas = 2 },
			"0 stopping, 0 ended, 2 starting, 2 ready, 1 stopping, 1 ended, 3 starting, 3 ready",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, ctx := newRig(t), t.Context()
			r.install(r.object(denial, "Validating", r.namespace), validating)
			spec := r.webhookSpec(1)
			c.change(&spec)
			p := r.start(spec)
			var mu sync.Mutex
			var states []string
			unwatch := r.Watch("toy", func(run processes.Run) {
				mu.Lock()
				defer mu.Unlock()
				states = append(states, fmt.Sprint(run.ID, " ", run.State))
			})

			stop := r.keepCalling()
			r.isDenied("replica")
			r.check(errors.Join(r.Upgrade(ctx, greetingUpgrade()), stop(), p.Err()))
			unwatch()
			r.wants(create(ctx, r.configMaps(r.cluster.Config()), "after"), "of the new build")
			mu.Lock()
			defer mu.Unlock()
			if got := strings.Join(states, ", "); !strings.HasPrefix(got, c.states) {
				t.Errorf("the states were %s, want %s", got, c.states)
			}
			if signal := r.logged(0, "signal"); signal != "terminated" || r.Runs("toy")[0].Crashed {
				t.Errorf("the old build got the signal %q, and is %+v", signal, r.Runs("toy")[0])
			}
		})
	}
}

func TestARestartAfterAnUpgradeRunsTheNewBuild(t *testing.T) {
	t.Parallel()
	r, spec := newRig(t), toySpec()
	spec.Env = map[string]string{"GREETING": "old", "KEPT": "kept"}
	p := r.start(spec)
	r.check(r.Upgrade(t.Context(), processes.Upgrade{Process: "toy", Command: append(spec.Command, "$(KEPT)")}))
	r.check(r.Upgrade(t.Context(), processes.Upgrade{Process: "toy", Env: map[string]string{"GREETING": "new"}}))
	start, err := p.Kill(0)
	r.check(err)
	r.check(start(t.Context()))

	crash(r.Runs("toy")[3])
	failure, _ := errs.As[*processes.Failure](p.Wait(t.Context()))
	if failure == nil || !slices.Contains(failure.Tail, "arguments [kept] new") {
		t.Errorf("its exit gave %+v", failure)
	}
}

func TestABadBuildFailsTheUpgradeAndTheOldOneGoesOn(t *testing.T) {
	t.Parallel()
	const exits = "echo last words; exit 3"
	for name, c := range map[string]struct {
		change       func(*processes.Spec)
		script, want string
	}{
		"beside the old":  {func(*processes.Spec) {}, exits, "exited (exit status 3) with the new build"},
		"after the old":   {func(s *processes.Spec) { s.Webhook = nil }, exits, "exited (exit status 3)"},
		"with restarts":   {func(s *processes.Spec) { s.Webhook, s.Restart = nil, "always" }, exits, "exited (exit status 3)"},
		"with no probe":   {func(s *processes.Spec) { s.Webhook, s.Ready = nil, nil }, exits, "exited (exit status 3)"},
		"it is not ready": {func(s *processes.Spec) { s.Ready.Timeout = 5 * time.Second }, "echo last words; exec sleep 600", "was not ready after 5s"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			spec := r.webhookSpec(1)
			c.change(&spec)
			p := r.start(spec)
			err := r.Upgrade(t.Context(), processes.Upgrade{Process: "toy", Command: []string{"sh", "-c", c.script}})
			r.wants(err, c.want)
			if failure, _ := errs.As[*processes.Failure](err); failure == nil || !slices.Equal(failure.Tail, []string{"last words"}) {
				t.Errorf("the failure is %+v", failure)
			}
			running := slices.DeleteFunc(r.Runs("toy"), func(run processes.Run) bool { return run.State == processes.Ended })
			if len(running) != 1 || running[0].State != processes.Ready || p.Err() != nil {
				t.Errorf("the runs are %+v, and the process's error is %v", r.Runs("toy"), p.Err())
			}
		})
	}
}

func TestAFailedWebhookCallFailsTheUpgrade(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	config := r.object(strings.Replace(denial, "/deny", "/missing", 1), "Validating", r.namespace)
	r.install(config, validating)
	r.startWebhook(1)
	r.Watch("toy", func(run processes.Run) {
		if run.State == processes.Stopping {
			r.check(create(t.Context(), r.configMaps(r.cluster.Config()), "let-in"))
		}
	})
	err := r.Upgrade(t.Context(), processes.Upgrade{Process: "toy", Command: []string{os.Args[0], "toy"}})
	r.wants(err, "1 of the webhook calls to process toy failed during its upgrade, first /missing: replica 0 answered 404")
}
