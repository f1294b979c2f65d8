package explore

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/shirou/gopsutil/v4/mem"
	"golang.org/x/sync/semaphore"

	"github.com/plimsoll/plimsoll/scenarios/internal/runner"
)

// defaultParallel allows two trials for each core, as a trial mostly waits.
func defaultParallel() int {
	const most, bytesEach = 8, 1 << 30
	parallel := min(2*runtime.GOMAXPROCS(0), most)
	if memory, err := mem.VirtualMemory(); err == nil {
		parallel = min(parallel, int(memory.Available/bytesEach))
	}
	return max(parallel, 1)
}

// pool has the clusters of a search. It makes one only when a trial finds none idle.
type pool struct {
	preparer *runner.Preparer
	// size and turns limit how many trials run at once. Turns are given in the order in which they were asked for.
	size  int
	turns *semaphore.Weighted

	mu   sync.Mutex
	idle []*runner.Prepared
	// closeErr has the errors of closing clusters.
	closeErr error
}

// resize must not be called while anybody has a turn.
func (p *pool) resize(size int) { p.size, p.turns = size, semaphore.NewWeighted(int64(size)) }

// awaitTurn returns when a trial may run. With alone, no other runs until release, which may be repeated.
func (p *pool) awaitTurn(ctx context.Context, alone bool) (release func(), err error) {
	weight := int64(1)
	if alone {
		weight = int64(p.size)
	}
	if err := p.turns.Acquire(ctx, weight); err != nil {
		return nil, context.Cause(ctx)
	}
	return sync.OnceFunc(func() { p.turns.Release(weight) }), nil
}

// get needs a turn. A fresh cluster takes the place of an idle one, so that there are never more clusters than turns.
func (p *pool) get(ctx context.Context, fresh bool) (*runner.Prepared, error) {
	idle := p.takeIdle()
	if idle != nil && !fresh {
		return idle, nil
	}
	if idle != nil {
		p.discard(idle)
	}
	return p.preparer.Prepare(ctx)
}

// grow adds an idle cluster.
func (p *pool) grow(ctx context.Context) error {
	cluster, err := p.preparer.Prepare(ctx)
	if err == nil {
		p.put(cluster)
	}
	return err
}

func (p *pool) takeIdle() *runner.Prepared {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	cluster := p.idle[0]
	p.idle = p.idle[1:]
	return cluster
}

func (p *pool) put(cluster *runner.Prepared) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, cluster)
}

func (p *pool) discard(cluster *runner.Prepared) {
	err := cluster.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeErr = errors.Join(p.closeErr, err)
}

// close comes after the last trial.
func (p *pool) close() error {
	var closing sync.WaitGroup
	for _, cluster := range p.idle {
		closing.Go(func() { p.discard(cluster) })
	}
	closing.Wait()
	return p.closeErr
}
