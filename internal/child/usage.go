package child

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// Usage is what a command and all that it started have used so far.
type Usage struct {
	// CPU includes the processes that have ended.
	CPU time.Duration
	// Memory is resident, as it last was while the command ran. Peak is the most that it is known to have been.
	Memory, Peak uint64
	// Unseen adds up the memory that processes may have taken between their last reading and their end.
	Unseen uint64
	// Ceiling is the most that any one of those processes can have held.
	Ceiling uint64
	// Returned adds up the memory that running processes may have taken and given back between two readings.
	// Peak shows that only when it is a new record.
	Returned uint64
}

// identity names a process, even after its pid has gone to another.
type identity struct {
	pid     int
	started uint64
}

// sample is one reading of one process. The system adds a child to its parent's figures when the parent has waited for it.
type sample struct {
	identity
	// cpu includes those children.
	cpu          time.Duration
	memory, peak uint64
	// faults and childFaults count page faults, by which a process takes memory.
	faults, childFaults uint64
	zombie              bool
}

// listing places a process among the others. Its group is 0 where the system has none.
type listing struct {
	identity
	parent, group int
}

// Table is one pass over the machine's processes. It serves any number of calls of [Process.Usage] and [Process.Listeners].
type Table struct {
	children map[identity][]identity
	groups   map[int][]identity
	ports    *portFinder
}

// ReadTable lists the machine's processes.
func ReadTable() Table {
	all := listProcesses()
	byPID := make(map[int]identity, len(all))
	for _, process := range all {
		byPID[process.pid] = process.identity
	}
	table := Table{children: map[identity][]identity{}, groups: map[int][]identity{}, ports: &portFinder{}}
	for _, process := range all {
		parent := byPID[process.parent]
		table.children[parent] = append(table.children[parent], process.identity)
		table.groups[process.group] = append(table.groups[process.group], process.identity)
	}
	return table
}

// account adds up the usage of a command's members: the command, its process group, and their descendants.
type account struct {
	// command is a pid. So is watchdog, which leads the group and is no member. It is 0 if there is none.
	command, watchdog, group int
	// inheritedPeak is this process's own peak when the command began, which Linux reports as the command's.
	inheritedPeak uint64

	// mu is also held while a member is waited for, so that a reading finds the member either running or ended.
	mu sync.Mutex
	// members has the page faults of each at its last reading.
	members map[identity]uint64
	// ended has the members that this process has waited for. Its peak is that of the largest.
	ended sample
	// lost is CPU time that was read once, of members that the system then added to nobody's figures.
	lost time.Duration
	// faults are those of all members, running or ended, at the last reading.
	faults uint64
	usage  Usage
	closed bool
}

// read takes the members that the table adds, and brings the usage up to date.
func (a *account) read(table Table) Usage {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		a.addMembers(table)
		a.update(a.sampleMembers())
	}
	return a.usage
}

// close takes the last reading.
func (a *account) close() {
	a.read(Table{})
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
}

func (a *account) addMembers(table Table) {
	queue := slices.Collect(maps.Keys(a.members))
	add := func(found []identity) {
		for _, id := range found {
			if _, known := a.members[id]; !known && id.pid != a.watchdog {
				a.members[id] = 0
				queue = append(queue, id)
			}
		}
	}
	if a.group != 0 {
		add(table.groups[a.group])
	}
	for i := 0; i < len(queue); i++ {
		add(table.children[queue[i]])
	}
}

// sampleMembers counts each member's use once. It reads parents before their children, and
// starts again if a member has gone, as that member's figures may have moved to a parent that was read already.
func (a *account) sampleMembers() []sample {
	for {
		oldestFirst := slices.SortedFunc(maps.Keys(a.members), func(x, y identity) int {
			return cmp.Or(cmp.Compare(x.started, y.started), cmp.Compare(x.pid, y.pid))
		})
		var samples []sample
		for _, id := range oldestFirst {
			now, exists := readProcess(id.pid)
			gone := !exists || now.identity != id
			if gone || now.zombie && a.reapOrphan(id.pid) {
				delete(a.members, id)
			} else {
				samples = append(samples, now)
			}
		}
		if len(samples) == len(oldestFirst) {
			return samples
		}
	}
}

func (a *account) update(running []sample) {
	total := sample{cpu: a.ended.cpu, faults: a.ended.faults}
	// largest is the peak of the largest single process that the system tells of.
	largest := a.ended.peak
	// seenFaults are new ones of running members. hiddenFaults are of ended children whose peak the system does not tell.
	var seenFaults, hiddenFaults uint64
	for _, member := range running {
		total.cpu += member.cpu
		total.memory += member.memory
		total.peak += max(member.memory, member.peak)
		total.faults += member.faults + member.childFaults
		newFaults := member.faults - a.members[member.identity]
		seenFaults += newFaults
		belowPeak := max(member.memory, member.peak) - member.memory
		a.usage.Returned += min(newFaults*mostBytesPerFault, belowPeak)
		a.members[member.identity] = member.faults
		if peak, told := a.peakWithChildren(member.pid); told {
			largest = max(largest, peak)
		} else {
			hiddenFaults += member.childFaults
		}
	}

	a.lost = max(a.lost, a.usage.CPU-total.cpu)
	a.usage.CPU = total.cpu + a.lost
	a.usage.Memory = cmp.Or(total.memory, a.usage.Memory)
	a.usage.Peak = max(a.usage.Peak, total.peak)
	if largest > a.inheritedPeak {
		a.usage.Peak = max(a.usage.Peak, largest)
	}
	if explained := a.faults + seenFaults; total.faults > explained {
		a.usage.Unseen += (total.faults - explained) * mostBytesPerFault
	}
	a.faults = total.faults
	a.usage.Ceiling = max(a.usage.Ceiling, largest, hiddenFaults*pageSize)
}

const (
	pageSize = 4 << 10
	// mostBytesPerFault is what Linux maps of a file at one fault. Only huge pages exceed it.
	mostBytesPerFault = 64 << 10
)
