package kind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/gofrs/flock"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
	kindcluster "sigs.k8s.io/kind/pkg/cluster"
	kindexec "sigs.k8s.io/kind/pkg/exec"
	kindlog "sigs.k8s.io/kind/pkg/log"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
)

// runKind runs kind's Create, which takes no context. To cancel it, the containers are pulled from under it.
func (c *cluster) runKind(ctx context.Context, config *v1alpha4.Cluster) error {
	// Clusters take turns to make their containers: on Podman, two that both create kind's network clash.
	networkLock := flock.New(filepath.Dir(c.dir) + ".lock")
	defer networkLock.Close()
	if _, err := networkLock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	stages := &stageLogger{opts: c.opts, networkLock: networkLock}
	done := make(chan error, 1)
	go func() {
		done <- c.Engine.provider(stages).Create(c.KindName,
			kindcluster.CreateWithV1Alpha4Config(config),
			kindcluster.CreateWithKubeconfigPath(filepath.Join(c.dir, kubeconfigFile)),
			kindcluster.CreateWithRetain(true))
	}()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		c.abort(ctx, stages, done)
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil && !stages.nodesMade.Load() {
		c.removeLateContainers(ctx)
	}
	return oneLine(err)
}

// abort makes kind give up, and waits until it has.
func (c *cluster) abort(ctx context.Context, stages *stageLogger, done <-chan error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeLimit)
	defer cancel()
	for {
		// A failure any earlier would leave kind's other goroutines making containers.
		if stages.nodesMade.Load() {
			_, _ = c.Engine.remove(ctx, c.KindName) // Create removes them again, and reports what stays
		}
		select {
		case <-done:
			return
		case <-ctx.Done():
			return
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// removeLateContainers removes containers until no more appear.
// kind returns at the first node that fails, while it is still making the others.
func (c *cluster) removeLateContainers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeLimit)
	defer cancel()
	for quiet := 0; quiet < 4 && ctx.Err() == nil; quiet++ {
		time.Sleep(500 * time.Millisecond)
		if found, _ := c.Engine.remove(ctx, c.KindName); found {
			quiet = 0
		}
	}
}

// stageLogger passes on the stages that kind announces, and notes when all containers exist.
type stageLogger struct {
	kindlog.NoopLogger
	kindlog.NoopInfoLogger
	opts        clusters.Options
	networkLock *flock.Flock
	nodesMade   atomic.Bool
}

func (l *stageLogger) V(level kindlog.Level) kindlog.InfoLogger {
	if level > 0 {
		return kindlog.NoopInfoLogger{}
	}
	return l
}

func (l *stageLogger) Infof(format string, args ...any) {
	line := strings.TrimSpace(fmt.Sprintf(format, args...))
	if strings.HasPrefix(line, "✓ Preparing nodes") {
		l.nodesMade.Store(true)
		_ = l.networkLock.Unlock() // runKind closes it too
	}
	if stage, starts := strings.CutPrefix(line, "• "); starts {
		stage = strings.TrimRightFunc(stage, func(r rune) bool { return r > unicode.MaxASCII || r == ' ' || r == '.' })
		programs.Say(l.opts, "kind: %s", stage)
	}
}

// oneLine cuts one of kind's errors down to what failed and what the command said of it.
func oneLine(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	if failed := kindexec.RunErrorForError(err); failed != nil {
		text = strings.Replace(text, failed.Error(), cmp.Or(causeLine(string(failed.Output)), failed.Inner.Error()), 1)
	} else if !strings.Contains(text, "\n") {
		return err
	}
	return errors.New(strings.Join(strings.Fields(text), " "))
}

// untilCancelled waits for a call into kind that takes no context, or leaves it behind when ctx ends.
func untilCancelled(ctx context.Context, call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
