package profiles_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/profiles"
)

// cpuProfile takes seconds by stack, with the innermost function first.
func cpuProfile(t *testing.T, seconds map[string]int64) []byte {
	t.Helper()
	p := &profile.Profile{SampleType: []*profile.ValueType{{Type: "cpu", Unit: "nanoseconds"}}}
	for stack, value := range seconds {
		sample := &profile.Sample{Value: []int64{value * 1e9}}
		for name := range strings.FieldsSeq(stack) {
			function := &profile.Function{ID: uint64(len(p.Function) + 1), Name: name}
			location := &profile.Location{ID: function.ID, Line: []profile.Line{{Function: function}}}
			p.Function, p.Location = append(p.Function, function), append(p.Location, location)
			sample.Location = append(sample.Location, location)
		}
		p.Sample = append(p.Sample, sample)
	}
	var data bytes.Buffer
	if err := p.Write(&data); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

func runWith(t *testing.T, files map[string][]byte) string {
	t.Helper()
	dir := t.TempDir()
	folder := filepath.Join(dir, "profiles-1")
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(folder, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func side(dirs ...string) (s compare.Side) {
	for _, dir := range dirs {
		s.Reports = append(s.Reports, &reports.Report{Dir: dir})
	}
	return s
}

func growth(base, next compare.Side) compare.Comparison {
	c := compare.Comparison{Base: base, New: next}
	profiles.AddGrowth(&c)
	return c
}

func TestTheFunctionsThatGrewMost(t *testing.T) {
	const hashing = "crypto/sha256.block example.com/shop.hash main.main"
	usual := cpuProfile(t, map[string]int64{hashing: 1, "main.reconcile": 100, "runtime.gcDrain runtime.systemstack": 5})
	slow := cpuProfile(t, map[string]int64{hashing: 30, "main.reconcile": 101, "runtime.gcDrain runtime.systemstack": 9})
	base := runWith(t, map[string][]byte{"operator-0.cpu.1.pprof": usual})
	next := runWith(t, map[string][]byte{"operator-0.cpu.9.pprof": usual, "operator-0.cpu.10.pprof": slow})

	c := growth(side(base, base, t.TempDir(), ""), side(next))
	want := []compare.Function{
		{Profile: "cpu", Name: "example.com/shop.hash", Unit: reports.Seconds, Base: 1, New: 30},
		{Profile: "cpu", Name: "runtime.gcDrain", Unit: reports.Seconds, Base: 5, New: 9},
	}
	if !slices.Equal(c.Functions, want) || len(c.Notes) > 0 {
		t.Errorf("got %+v and %q", c.Functions, c.Notes)
	}

	c = growth(side(t.TempDir()), side(next))
	if len(c.Functions)+len(c.Notes) > 0 {
		t.Errorf("with profiles on one side: %+v", c)
	}
	for _, damaged := range [][]byte{nil, slow[:len(slow)/2], []byte("text")} {
		c = growth(side(base), side(runWith(t, map[string][]byte{"a.cpu.1.pprof": damaged})))
		if len(c.Functions) > 0 || len(c.Notes) != 1 || !strings.Contains(c.Notes[0], "a.cpu.1.pprof") {
			t.Errorf("with a damaged profile: %+v", c)
		}
	}
}
