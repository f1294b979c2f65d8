// Package profiles finds the functions that grew between two sets of runs, in the files that the method Profile saves.
package profiles

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/pprof/profile"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
)

const (
	mostFunctions = 5
	// leastGrowth is the share of a base profile's total by which a function must grow to be listed.
	leastGrowth = 0.02
	// mostBytes limits a profile once it is unpacked.
	mostBytes = 64 << 20
)

// kind is one kind of profile, with the type of its samples that is compared.
type kind struct {
	name, sample string
	unit         reports.Unit
	// resolution is a growth that the sampling can give by chance.
	resolution float64
}

func kinds() []kind {
	return []kind{
		{"cpu", "cpu", reports.Seconds, 0.02},
		{"heap", "inuse_space", reports.Bytes, 2 << 20},
		{"allocs", "alloc_space", reports.Bytes, 2 << 20},
		{"goroutine", "goroutine", reports.Count, 1},
		{"block", "delay", reports.Seconds, 0.02},
		{"mutex", "delay", reports.Seconds, 0.02},
	}
}

// AddGrowth sets a comparison's Functions, from the profiles in the folders of its runs.
// Profiles decide nothing, so one that cannot be read only gets a note.
func AddGrowth(c *compare.Comparison) {
	for _, k := range kinds() {
		base, baseErr := k.meanOf(c.Base.Reports)
		next, nextErr := k.meanOf(c.New.Reports)
		switch err := cmp.Or(baseErr, nextErr); {
		case err != nil:
			c.Notes = append(c.Notes, fmt.Sprintf("The %s profiles are not compared: %v.", k.name, err))
		case base != nil && next != nil:
			c.Functions = append(c.Functions, k.grown(base, next)...)
		}
	}
}

func (k kind) grown(base, next map[string]float64) []compare.Function {
	total := 0.0
	for _, value := range base {
		total += value
	}
	var grown []compare.Function
	for name, value := range next {
		if value-base[name] > max(leastGrowth*total, k.resolution) {
			grown = append(grown, compare.Function{Profile: k.name, Name: name, Unit: k.unit, Base: base[name], New: value})
		}
	}
	slices.SortFunc(grown, func(a, b compare.Function) int {
		return cmp.Or(cmp.Compare(b.New-b.Base, a.New-a.Base), cmp.Compare(a.Name, b.Name))
	})
	return grown[:min(len(grown), mostFunctions)]
}

// meanOf adds up the instances of each run, and takes the mean of the runs. It returns nil if no run has this kind.
func (k kind) meanOf(side []*reports.Report) (map[string]float64, error) {
	sums, runs := map[string]float64{}, 0
	for _, run := range side {
		if run.Dir == "" {
			continue
		}
		paths := k.lastFiles(run.Dir)
		runs += min(len(paths), 1)
		for _, path := range paths {
			if err := k.add(sums, path); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	if runs == 0 {
		return nil, nil
	}
	for name := range sums {
		sums[name] /= float64(runs)
	}
	return sums, nil
}

// fileName is INSTANCE.KIND.GATHER.pprof.
var fileName = regexp.MustCompile(`^(.*)\.(\d+)\.pprof$`)

// lastFiles returns the file of each instance's last gather.
func (k kind) lastFiles(dir string) []string {
	names, _ := fs.Glob(os.DirFS(dir), "profiles-*/*."+k.name+".*.pprof") // the pattern is valid
	last := map[string]int{}
	for _, name := range names {
		if parts := fileName.FindStringSubmatch(name); parts != nil {
			gather, _ := strconv.Atoi(parts[2])
			last[parts[1]] = max(last[parts[1]], gather)
		}
	}
	var paths []string
	for stem, gather := range last {
		paths = append(paths, filepath.Join(dir, fmt.Sprintf("%s.%d.pprof", stem, gather)))
	}
	slices.Sort(paths)
	return paths
}

func (k kind) add(sums map[string]float64, path string) error {
	p, err := read(path)
	if err != nil {
		return err
	}
	index, err := p.SampleIndexByName(k.sample)
	if err != nil {
		return err
	}
	perUnit := 1.0
	if k.unit == reports.Seconds {
		perUnit = 1e9
	}
	for _, sample := range p.Sample {
		sums[responsible(sample)] += float64(sample.Value[index]) / perUnit
	}
	return nil
}

// read unpacks the file itself, because the library would do so without a limit.
func read(path string) (*profile.Profile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("it is not a gzipped profile: %w", err)
	}
	var data bytes.Buffer
	size, err := data.ReadFrom(io.LimitReader(unpacked, mostBytes+1))
	if err != nil {
		return nil, err
	}
	if size > mostBytes {
		return nil, errors.New("it unpacks to more than " + reports.Bytes.Format(mostBytes))
	}
	p, err := profile.ParseUncompressed(data.Bytes())
	if err != nil {
		return nil, err
	}
	return p, p.CheckValid()
}

// responsible names the innermost function of a sample that is not in Go's standard library, or else the innermost of all.
// That a program spends more time in runtime.mallocgc would not say where to look.
func responsible(sample *profile.Sample) string {
	innermost := ""
	for _, location := range sample.Location {
		for _, line := range location.Line {
			if line.Function == nil {
				continue
			}
			if !isStandard(line.Function.Name) {
				return line.Function.Name
			}
			innermost = cmp.Or(innermost, line.Function.Name)
		}
	}
	return cmp.Or(innermost, "(unknown)")
}

// isStandard goes by Go's own rule: the first element of any other import path has a dot.
func isStandard(function string) bool {
	withoutTypes, _, _ := strings.Cut(function, "[")
	first, _, hasPath := strings.Cut(withoutTypes, "/")
	if hasPath {
		return !strings.Contains(first, ".")
	}
	return !strings.HasPrefix(first, "main.")
}
