package child

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/internal/redact"
)

const asWorker = "worker"

func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == asWorker {
		var w work
		check(json.Unmarshal([]byte(os.Args[2]), &w))
		w.do(os.Args[3])
	}
	m.Run()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// work is what one process of a tree does.
type work struct {
	Spin time.Duration
	Hold int
	// Waited says that the parent waits for the process. Otherwise it is left a zombie or an orphan.
	Waited, OwnGroup bool
	// Stays says that the process rests when it is done, and does not exit.
	Stays    bool
	Children []work
}

func randomWork(r *rand.Rand, depth int) work {
	w := work{Spin: time.Duration(60+r.IntN(40)) * time.Millisecond, Hold: r.IntN(3) * (24 << 20)}
	w.Waited = r.IntN(2) == 0
	w.Stays = !w.Waited && r.IntN(3) == 0
	w.OwnGroup = w.Waited && depth == 0 && r.IntN(2) == 0
	if depth > 0 {
		for range 1 + r.IntN(2) {
			w.Children = append(w.Children, randomWork(r, r.IntN(depth)))
		}
	}
	return w
}

func (w work) size() int {
	size := 1
	for _, child := range w.Children {
		size += child.size()
	}
	return size
}

func (w work) command(ledger string) *exec.Cmd {
	encoded, err := json.Marshal(w)
	check(err)
	command := exec.Command(os.Args[0], asWorker, string(encoded), ledger)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: w.OwnGroup}
	return command
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// do does the work, and adds to the ledger what the kernel says that this process has used.
func (w work) do(ledger string) {
	for _, child := range w.Children {
		command := child.command(ledger)
		check(command.Start())
		if child.Waited {
			check(command.Wait())
		}
	}
	if w.Hold > 0 {
		memory, err := syscall.Mmap(-1, 0, w.Hold, syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
		check(err)
		_ = syscall.Madvise(memory, syscall.MADV_NOHUGEPAGE) // it fails where there are no huge pages
		for i := 0; i < len(memory); i += pageSize {
			memory[i] = 1
		}
		check(syscall.Munmap(memory))
	}
	for ownCPU() < w.Spin {
	}
	self, _ := readProcess(os.Getpid())
	file, err := os.OpenFile(ledger, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	check(err)
	_, err = fmt.Fprintln(file, int64(ownCPU()), self.peak, w.Hold)
	check(err)
	if w.Stays {
		time.Sleep(time.Hour)
	}
	syscall.Exit(0)
}

// ledger is the sum of what the processes of a tree have written down.
type ledger struct {
	processes int
	cpu       time.Duration
	// peaks is a sum, and hold is the largest.
	peaks, hold uint64
}

func readLedger(path string) (sum ledger) {
	text, _ := os.ReadFile(path) // it is missing until a process is done
	for line := range bytes.Lines(text) {
		var cpu, peak, hold uint64
		if _, err := fmt.Sscanf(string(line), "%d %d %d\n", &cpu, &peak, &hold); err == nil {
			sum = ledger{sum.processes + 1, sum.cpu + time.Duration(cpu), sum.peaks + peak, max(sum.hold, hold)}
		}
	}
	return sum
}

func TestUsageAgreesWithTheKernel(t *testing.T) { compareWithKernel(t, 0, 4) }

// compareWithKernel runs a random tree of processes for each seed. Odd seeds read it all the time, and even seeds only at its end.
func compareWithKernel(t *testing.T, firstSeed, lastSeed uint64) {
	if testing.Short() {
		t.Skip("uses over a second of CPU")
	}
	for seed := firstSeed; seed < lastSeed; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g, dir := gomega.NewWithT(t), t.TempDir()
			tree := randomWork(rand.New(rand.NewPCG(seed, 0)), 2)
			tree.Stays = true
			log, err := CreateLog(filepath.Join(dir, "log"), redact.New())
			g.Expect(err).NotTo(gomega.HaveOccurred())
			defer log.Close()
			process, err := StartMeasured(tree.command(filepath.Join(dir, "ledger")), log)
			g.Expect(err).NotTo(gomega.HaveOccurred())
			ended := make(chan error, 1)
			go func() { ended <- process.Wait(t.Context()) }()

			var kernel ledger
			g.Eventually(func() int {
				if seed%2 == 1 {
					process.Usage(ReadTable())
				}
				kernel = readLedger(filepath.Join(dir, "ledger"))
				return kernel.processes
			}, time.Minute, 20*time.Millisecond).Should(gomega.Equal(tree.size()))
			if seed%4 != 0 {
				kernel.compare(g, tree, process.Usage(ReadTable()))
			}
			process.Kill()
			<-ended
			kernel.compare(g, tree, process.Usage(Table{}))
		})
	}
}

func (kernel ledger) compare(g gomega.Gomega, tree work, got Usage) {
	// Times in /proc are rounded down to ticks, and a process still has to exit after it has written down its time.
	const rounding, exit = 2 * clockTick, 25 * time.Millisecond
	g.Expect(got.CPU).To(gomega.BeNumerically(">=", kernel.cpu-time.Duration(kernel.processes)*rounding), "CPU of %+v", tree)
	g.Expect(got.CPU).To(gomega.BeNumerically("<=", kernel.cpu+time.Duration(kernel.processes)*exit), "CPU of %+v", tree)

	const lateMemory = 2 << 20
	mostPossible := max(got.Peak, got.Memory+min(got.Unseen, got.Ceiling))
	g.Expect(got.Peak).To(gomega.BeNumerically("<=", kernel.peaks+uint64(kernel.processes)*lateMemory), "%+v of %+v", got, tree)
	g.Expect(mostPossible).To(gomega.BeNumerically(">=", kernel.hold), "%+v of %+v", got, tree)
}
