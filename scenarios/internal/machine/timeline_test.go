package machine

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func second(n int) time.Time { return time.Unix(1000+int64(n), 0) }

// timelineOf samples two cores once a second. Each letter is a second: 'h' for a hog on both cores,
// 'a' for a busy API server, '.' for a light load, and 'q' for a light load that runs out of its quota.
func timelineOf(seconds string, quota float64) *timeline {
	loads := map[rune]map[string]float64{
		'h': {"hog": 1.5, "kube-apiserver": 0.28, ownName: 0.02},
		'a': {"kube-apiserver": 1.5, "etcd": 0.3},
		'.': {"kube-apiserver": 1.5},
		'q': {"kube-apiserver": 0.5},
	}
	t := &timeline{capacity: capacity{cores: 2, quota: quota}}
	now, used := reading{at: second(0)}, map[string]float64{}
	t.addReading(now)
	for i, letter := range seconds {
		busy := 0.2 // the kernel's own
		for name, cpu := range loads[letter] {
			used[name] += cpu
			busy += cpu
		}
		now = reading{at: second(i + 1), busy: now.busy + busy, idle: now.idle + 2 - busy, throttled: now.throttled}
		if letter == 'q' {
			now.throttled++
		}
		t.addReading(now)
		if !t.isFull() {
			continue
		}
		processes := map[processID]processTime{{pid: -1}: {name: "elsewhere", seconds: float64(i)}}
		for name, cpu := range used {
			processes[processID{pid: len(name)}] = processTime{name: name, seconds: cpu, competes: true}
		}
		t.addScan(scan{now, processes})
	}
	return t
}

func TestFullCoresAreNamedOnlyIfTheyCanExplainTheLimit(t *testing.T) {
	const limit = ", so the machine may be the limit"
	for name, c := range map[string]struct {
		seconds  string
		quota    float64
		from, to int
		found    time.Duration
		want     string
	}{
		"busy but not full":     {seconds: "....", to: 4, found: time.Second},
		"full before and after": {seconds: "hhhh....hhhh", from: 4, to: 8, found: time.Second},
		"a short burst":         {seconds: "....h.....", to: 10, found: time.Millisecond},
		"less than was found":   {seconds: "....hhh...", to: 10, found: 4 * time.Second},
		"a part of a wait":      {seconds: "....hhh...", to: 10},
		"as long as was found": {seconds: "....hhh...", to: 10, found: 3 * time.Second,
			want: "this machine's 2 cores were full for 3s of 10s (hog 75%, kube-apiserver 14%, Plimsoll 1%, others 10%)" + limit},
		"only the window's programs": {seconds: "hhhhaaaa", from: 4, to: 8,
			want: "this machine's 2 cores were full for 4s of 4s (kube-apiserver 75%, etcd 15%, others 10%)" + limit},
		"too short for a second scan": {seconds: "..h", from: 2, to: 3, want: "this machine's 2 cores were full for 1s of 1s" + limit},
		"a quota": {seconds: "qqqq", quota: 0.5, to: 4,
			want: "this machine's CPU quota of 0.5 cores was full for 4s of 4s (kube-apiserver 100%)" + limit},
	} {
		t.Run(name, func(t *testing.T) {
			var got string
			if s := timelineOf(c.seconds, c.quota).saturation(span{second(c.from), second(c.to)}, c.found); s != nil {
				got = s.String()
			}
			NewWithT(t).Expect(got).To(Equal(c.want))
		})
	}
}
