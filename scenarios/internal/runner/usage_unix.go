//go:build unix

package runner

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// ownUsage returns this process's CPU time and peak resident memory, without its children's.
func ownUsage() (cpuSeconds float64, peakBytes int64) {
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return 0, 0
	}
	cpuSeconds = time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
	peak := int64(usage.Maxrss) //nolint:unconvert // it has 32 bits on some systems
	if runtime.GOOS == "darwin" {
		return cpuSeconds, peak
	}
	// On Linux, Maxrss starts from the peak of the program that started this one.
	if status, err := os.ReadFile("/proc/self/status"); err == nil {
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		_, _ = fmt.Sscan(rest, &peak) // on an error Maxrss stands
	}
	return cpuSeconds, peak << 10
}
