package load

import "time"

// DelayTimers makes the meter's timers fire that much too late, as they do when the process is frozen.
func (m *Meter) DelayTimers(by time.Duration) {
	m.afterFunc = func(d time.Duration, f func()) *time.Timer { return time.AfterFunc(d+by, f) }
}
