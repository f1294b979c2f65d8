//go:build linux

package machine

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	. "github.com/onsi/gomega"
)

// fakeSystem has four cores, of which process 7 may use the first two. Process 8 runs on the last.
func fakeSystem(t *testing.T, more map[string]string) *system {
	stat := func(pid int, name string, core int) string {
		return fmt.Sprintf("%d (%s) R%s 200 100%s %d%s", pid, name,
			strings.Repeat(" 0", 10), strings.Repeat(" 0", 23), core, strings.Repeat(" 0", 13))
	}
	texts := map[string]string{
		"proc/stat": "cpu0 100 0 100 300 100 0 0 0\ncpu1 100 0 0 400 0 0 0 100\ncpu2 600 0 0 0 0 0 0 0\ncpu3 600 0 0 0 0 0 0 0\n",

		"proc/7/status": "Cpus_allowed_list:\t0-1,9\n",
		"proc/7/stat":   stat(7, "custom", 0),
		"proc/8/stat":   stat(8, "far", 3),
		"proc/9/stat":   stat(9, "near", 1),
	}
	maps.Copy(texts, more)
	files := fstest.MapFS{}
	for name, text := range texts {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	g, root := NewWithT(t), t.TempDir()
	g.Expect(os.CopyFS(root, files)).To(Succeed())
	g.Expect(os.Symlink("7", filepath.Join(root, "proc/self"))).To(Succeed())
	s, err := openSystem(root)
	g.Expect(err).NotTo(HaveOccurred())
	return s
}

func TestOnlyTheCPUThatTheRunMayUseCounts(t *testing.T) {
	for name, c := range map[string]struct {
		files            map[string]string
		quota, throttled float64
		competing        []string
	}{
		"no quota": {
			files:     map[string]string{"proc/7/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "max 100000\n"},
			competing: []string{ownName, "near"},
		},
		"a quota above the cores": {
			files:     map[string]string{"proc/7/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "300000 100000\n"},
			competing: []string{ownName, "near"},
		},
		"the smaller quota of a parent": {
			files: map[string]string{
				"proc/7/cgroup": "0::/job/step\n", "proc/9/cgroup": "0::/job2\n",
				"sys/fs/cgroup/job/step/cpu.max": "150000 100000\n",
				"sys/fs/cgroup/job/cpu.max":      "50000 100000\n",
				"sys/fs/cgroup/job/cpu.stat":     "nr_periods 90\nnr_throttled 30\n",
			},
			quota: 0.5, throttled: 3, competing: []string{ownName},
		},
		"a container with version 1": {
			files: map[string]string{
				"proc/7/cgroup":                       "2:cpu,cpuacct:/docker/abc\n0::/\n",
				"sys/fs/cgroup/cpu/cpu.cfs_quota_us":  "50000\n",
				"sys/fs/cgroup/cpu/cpu.cfs_period_us": "50000\n",
				"sys/fs/cgroup/cpu/cpu.stat":          "nr_periods 90\nnr_throttled 40\n",
			},
			quota: 1, throttled: 2, competing: []string{ownName, "near"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			s := fakeSystem(t, c.files)
			g.Expect(s.capacity).To(Equal(capacity{cores: 2, quota: c.quota}))
			found := s.scan(time.Time{})
			g.Expect(found.reading).To(Equal(reading{busy: 4, idle: 8, throttled: c.throttled}))
			var competing []string
			for _, process := range found.processes {
				g.Expect(process.seconds).To(Equal(3.0))
				if process.competes {
					competing = append(competing, process.name)
				}
			}
			g.Expect(slices.Sorted(slices.Values(competing))).To(Equal(c.competing))
		})
	}
}
