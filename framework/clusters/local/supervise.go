package local

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
)

// A leader that ends more often than this in a minute is not coming back.
const maxRestarts = 5

// revive restarts a leader that has ended unasked, as a kubelet would, provided that the API server is ready.
func (c *cluster) revive(ctx context.Context, program string) (restarted bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if c.serves(programs.APIServer)(ctx) != nil {
		return false, nil //nolint:nilerr // it would only exit again, so the next round tries
	}
	return c.group.Revive(program, func() {
		_ = c.releaseLease(ctx, program) // at worst the program waits for the lease to expire
	})
}

// supervise watches the programs until Close. It polls, because those of a kept cluster are not this process's children.
func (c *cluster) supervise() {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	names := c.group.Programs() // now, as the folder may be removed later
	c.stopSupervisor = func() {
		cancel()
		<-done
	}
	go func() {
		defer close(done)
		restarts := map[string][]time.Time{}
		tick := time.NewTicker(250 * time.Millisecond)
		defer tick.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-tick.C:
			}
			if err := c.checkPrograms(ctx, names, restarts); err != nil {
				c.died <- unavailable(fmt.Errorf("local cluster %s: %w", c.state.Spec.Name, err))
				return
			}
		}
	}()
}

func (c *cluster) checkPrograms(ctx context.Context, names []string, restarts map[string][]time.Time) error {
	for _, name := range names {
		if !c.group.Died(name) {
			continue
		}
		restarts[name] = slices.DeleteFunc(restarts[name], func(t time.Time) bool { return time.Since(t) > time.Minute })
		if !leads(name) || len(restarts[name]) >= maxRestarts {
			return c.group.ExitError(name)
		}
		restarted, err := c.revive(ctx, name)
		if err != nil {
			return err
		}
		if restarted {
			restarts[name] = append(restarts[name], time.Now())
		}
	}
	return nil
}
