package readiness

import (
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/fold"
)

// Measurement is ClusterReadiness. Start returns once each cluster has had its first probe, whatever that found.
// After that, its methods may be called from any goroutine.
//
// Gather probes each cluster once more, and lets a run of probes that is under way reach its threshold or break off.
type Measurement struct {
	*host
	fleet *fleet
}

type host = fold.Measurement[Config]

// New returns a measurement that has yet to be started.
func New(config Config) *Measurement {
	f := &fleet{}
	return &Measurement{fold.New(methodName, config, f), f}
}

// Add starts probing a cluster. For a name that is in use it changes the address and the credentials, and keeps the history.
func (m *Measurement) Add(name string, config *rest.Config) error {
	return m.change(func() error { return m.fleet.add(name, config) })
}

// Remove stops probing a cluster. Its history stays in the result, but it no longer has to be ready.
func (m *Measurement) Remove(name string) {
	_ = m.change(func() error { // one that is not running probes nothing
		m.fleet.leave(name)
		return nil
	})
}

func (m *Measurement) change(do func() error) error {
	return fold.Act(context.Background(), m, func() (fold.Wait, error) { return fold.Wait{}, do() })
}

// Close ends the probes and watches before the environment does.
func (m *Measurement) Close() {
	for _, s := range m.Statuses() {
		m.Remove(s.Cluster)
	}
	m.host.Close()
}

// Statuses returns, by name, the status of each cluster that is being probed and has had a probe.
func (m *Measurement) Statuses() (statuses []Status) {
	_ = fold.Peek(m, func() { // before Start there is none
		for _, c := range m.fleet.clusters {
			if c.state != "" {
				statuses = append(statuses, c.status())
			}
		}
	})
	return statuses
}

// WaitReady returns nil once there is a cluster, and every cluster is ready and passed its last probe.
func (m *Measurement) WaitReady(ctx context.Context) error {
	const forever = 100 * 365 * 24 * time.Hour
	var pending string
	err := fold.Act(ctx, m, func() (fold.Wait, error) {
		return fold.Wait{
			Timeout: forever, Done: func() bool { return m.fleet.unready == "" },
			Write: func(*fold.Sheet) { pending = m.fleet.unready },
		}, nil
	})
	if pending != "" && err != nil {
		return fmt.Errorf("%s: %w", pending, err)
	}
	return err
}
