package local

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/mem"
)

// The least memory that the five programs need together, with the smallest pods. Real pods take up to four times as much.
const (
	bytesAtStart = 500 << 20
	bytesPerNode = 100 << 10
	bytesPerPod  = 110 << 10
)

// thisMachine heeds a container's limits, on the cores as on the memory.
func thisMachine() (machine, error) {
	installed, err := mem.VirtualMemory()
	if err != nil {
		return machine{}, fmt.Errorf("reading the size of the machine's memory: %w", err)
	}
	m := machine{cores: runtime.GOMAXPROCS(0), memory: installed.Total}
	for _, file := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := os.ReadFile(file) // each version of cgroups has one of the files, and it holds no number if there is no limit
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			m.memory = min(m.memory, limit)
		}
	}
	return m, nil
}

// checkFits refuses a cluster that would run the machine out of memory.
func (m machine) checkFits(nodes, pods int) error {
	need := bytesAtStart + float64(nodes)*bytesPerNode + float64(pods)*bytesPerPod
	if need <= float64(m.memory) {
		return nil
	}
	size := fmt.Sprintf("%d nodes", nodes)
	if pods > 0 {
		size += fmt.Sprintf(" and the scenario's %d pods", pods)
	}
	const gibibyte = 1 << 30
	return fmt.Errorf("a local cluster with %s needs at least %.1f GiB of memory, and this machine has %.1f GiB",
		size, need/gibibyte, float64(m.memory)/gibibyte)
}
