// Package machine notices when this machine's cores are full, and which programs use them. It works only on Linux.
package machine

import (
	"context"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	samplePeriod = 500 * time.Millisecond
	// shortestSample is long enough for the kernel's counters, which move in steps of 10 ms.
	shortestSample = 200 * time.Millisecond
	// Every process is read only while the cores are full, and less often the longer that lasts.
	shortestScanPeriod, longestScanPeriod = 2 * time.Second, 15 * time.Second
)

// Monitor samples the machine in the background. A nil Monitor has never seen full cores. It is safe for concurrent use.
type Monitor struct {
	system *system
	stop   func()

	mu       sync.Mutex
	timeline timeline
}

// Start returns nil if the system has no /proc.
func Start() *Monitor {
	system, err := openSystem("/")
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	var sampling sync.WaitGroup
	m := &Monitor{system: system, timeline: timeline{capacity: system.capacity}}
	m.stop = func() {
		cancel()
		sampling.Wait()
	}
	m.timeline.addReading(system.read(time.Now()))
	sampling.Go(func() {
		for pause := shortestSample; times.Sleep(ctx, pause); pause = samplePeriod {
			m.sample(longestScanPeriod)
		}
	})
	return m
}

// Stop ends the sampling.
func (m *Monitor) Stop() {
	if m != nil {
		m.stop()
	}
}

// sample reads the counters. If the cores were full, it makes sure of a scan of the processes that is at most that old.
func (m *Monitor) sample(maxScanAge time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if now.Sub(m.timeline.latest.at) >= shortestSample {
		m.timeline.addReading(m.system.read(now))
	}
	if !m.timeline.isFull() {
		return
	}
	lastMinute := span{now.Add(-time.Minute), now}
	period := max(m.timeline.fullTime(lastMinute)/3, shortestScanPeriod)
	if now.Sub(m.timeline.lastScan.at) >= min(period, maxScanAge) {
		m.timeline.addScan(m.system.scan(now))
	}
}

// Saturation says whether full cores may explain a limit that was broken between two times. If not, it returns nil.
// found is the duration that broke the limit, or 0.
func (m *Monitor) Saturation(from, to time.Time, found time.Duration) *reports.Saturation {
	if m == nil {
		return nil
	}
	m.sample(shortestSample)
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.timeline.saturation(span{from, to}, found)
}
