package machine

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

const (
	ownName = "Plimsoll"
	// longestName is the length at which the kernel cuts the name of a process.
	longestName      = 15
	kernelThreadFlag = 0x200000
)

// system reads the kernel's files. A counter that cannot be read stays at zero, so the cores then never count as full.
type system struct {
	capacity
	proc procfs.FS
	pid  int
	// cpus are the numbers of the cores that this process may run on.
	cpus []uint64
	// limited is the control group with the smallest quota, if that quota is less than the cores.
	limited controlGroup
	// kernelThreads are most of a small machine's processes, so each is read only once. Their time counts among the others'.
	kernelThreads map[int]bool
}

type controlGroup struct {
	// path is the group's name, and dir the folder of its files.
	path, dir string
	// period is that of the quota, in seconds.
	period float64
}

func openSystem(root string) (*system, error) {
	proc, err := procfs.NewFS(filepath.Join(root, "proc"))
	if err != nil {
		return nil, err
	}
	self, err := proc.Self()
	if err != nil {
		return nil, err
	}
	status, err := self.NewStatus()
	if err != nil {
		return nil, err
	}
	stat, err := proc.Stat()
	if err != nil {
		return nil, err
	}
	isOffline := func(cpu uint64) bool { return stat.CPU[int64(cpu)] == procfs.CPUStat{} }
	s := &system{proc: proc, pid: self.PID, cpus: slices.DeleteFunc(status.CpusAllowedList, isOffline)}
	s.cores = len(s.cpus)
	s.kernelThreads = map[int]bool{}
	s.findQuota(filepath.Join(root, "sys/fs/cgroup"), self)
	return s, nil
}

// findQuota looks in the process's control group and in all above it. A container may see only the topmost.
func (s *system) findQuota(mount string, self procfs.Proc) {
	group, isVersion1 := cpuGroupOf(self)
	if isVersion1 {
		mount = filepath.Join(mount, "cpu")
	}
	for ; ; group = path.Dir(group) {
		dir := filepath.Join(mount, group)
		quota, period := readQuota(dir)
		if quota > 0 && quota < float64(s.cores) && (s.quota == 0 || quota < s.quota) {
			s.quota, s.limited = quota, controlGroup{path: group, dir: dir, period: period}
		}
		if group == "/" {
			return
		}
	}
}

// cpuGroupOf returns the control group that limits the CPU of a process, or "/" if that is not known.
func cpuGroupOf(process procfs.Proc) (group string, isVersion1 bool) {
	groups, _ := process.Cgroups()
	for _, g := range groups {
		if slices.Contains(g.Controllers, "cpu") {
			return path.Join("/", g.Path), true
		}
		if g.HierarchyID == 0 {
			group = g.Path
		}
	}
	return path.Join("/", group), false
}

// readQuota returns a control group's quota in cores, which is not positive if it has none, and its period in seconds.
func readQuota(dir string) (cores, period float64) {
	// Only the files of one version of control groups exist.
	text := readFile(dir, "cpu.max") + readFile(dir, "cpu.cfs_quota_us") + readFile(dir, "cpu.cfs_period_us")
	var quotaMicros, periodMicros float64
	if _, err := fmt.Sscan(text, &quotaMicros, &periodMicros); err != nil {
		return 0, 0
	}
	return quotaMicros / periodMicros, periodMicros / 1e6
}

func readFile(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return string(data)
}

func (s *system) read(now time.Time) reading {
	r := reading{at: now}
	stat, _ := s.proc.Stat()
	for _, number := range s.cpus {
		cpu := stat.CPU[int64(number)]
		r.busy += cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ + cpu.Steal
		r.idle += cpu.Idle + cpu.Iowait
	}
	if s.quota > 0 {
		var periods float64
		_, rest, _ := strings.Cut(readFile(s.limited.dir, "cpu.stat"), "nr_throttled")
		_, _ = fmt.Sscan(rest, &periods)
		r.throttled = periods * s.limited.period
	}
	return r
}

func (s *system) scan(now time.Time) scan {
	found := scan{reading: s.read(now), processes: map[processID]processTime{}}
	processes, _ := s.proc.AllProcs()
	for _, process := range processes {
		if s.kernelThreads[process.PID] {
			continue
		}
		stat, err := process.Stat()
		if err != nil {
			continue // it has ended
		}
		if stat.Flags&kernelThreadFlag != 0 {
			s.kernelThreads[process.PID] = true
			continue
		}
		found.processes[processID{stat.PID, stat.Starttime}] = processTime{
			name:     s.nameOf(process, stat.Comm),
			seconds:  stat.CPUTime(),
			competes: slices.Contains(s.cpus, uint64(stat.Processor)) && s.sharesQuota(process),
		}
	}
	return found
}

// nameOf completes a name that the kernel has cut from the program's path. It never gives an argument, which may be secret.
func (s *system) nameOf(process procfs.Proc, name string) string {
	if process.PID == s.pid {
		return ownName
	}
	if len(name) != longestName {
		return name
	}
	program, _ := process.Executable()
	if whole := filepath.Base(program); strings.HasPrefix(whole, name) {
		return whole
	}
	return name
}

func (s *system) sharesQuota(process procfs.Proc) bool {
	if s.quota == 0 {
		return true
	}
	group, _ := cpuGroupOf(process)
	return s.limited.path == "/" || strings.HasPrefix(group+"/", s.limited.path+"/")
}
