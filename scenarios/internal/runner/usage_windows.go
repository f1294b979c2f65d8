package runner

import "syscall"

// ownUsage returns this process's CPU time. Peak memory is not measured on Windows, and so is left out of the report.
func ownUsage() (cpuSeconds float64, peakBytes int64) {
	var created, exited, kernel, user syscall.Filetime
	process, err := syscall.GetCurrentProcess()
	if err != nil || syscall.GetProcessTimes(process, &created, &exited, &kernel, &user) != nil {
		return 0, 0
	}
	const ticksPerSecond = 1e7
	ticks := func(t syscall.Filetime) float64 { return float64(uint64(t.HighDateTime)<<32 | uint64(t.LowDateTime)) }
	return (ticks(kernel) + ticks(user)) / ticksPerSecond, 0
}
