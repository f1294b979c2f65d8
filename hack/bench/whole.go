package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/plimsoll/plimsoll/internal/cachedir"
)

// bill is what a run cost: the tool's own part, and the sum with the control plane's.
type bill struct{ tool, total cost }

// whole measures 10,000 pods with everything that serves them, from the cluster's start on.
func (b *bench) whole(ctx context.Context) error {
	release, ours, err := inTurns(ctx, b, func(s side) (bill, error) { return b.billPods(ctx, s) })
	if err != nil {
		return err
	}
	before, after := medianBill(release), medianBill(ours)
	atMost("all programs: CPU / release", after.total.cpu/before.total.cpu, 0.6)
	atMost("all programs: peak memory / release", after.total.mebibytes/before.total.mebibytes, 1.25)
	atMost("the tool: CPU / release", after.tool.cpu/before.tool.cpu, 1)
	atMost("the tool: peak memory / release", after.tool.mebibytes/before.tool.mebibytes, 1)
	return nil
}

func medianBill(bills []bill) bill {
	var tools, totals []cost
	for _, one := range bills {
		tools = append(tools, one.tool)
		totals = append(totals, one.total)
	}
	return bill{medians(tools), medians(totals)}
}

// billPods keeps the cluster until the run has ended, so that its programs are still there to be read.
func (b *bench) billPods(ctx context.Context, s side) (used bill, err error) {
	name := filepath.Base(b.scratch)
	kubeconfig := filepath.Join(b.scratch, "kept.kubeconfig")
	up := exec.CommandContext(ctx, s.binary, "cluster", "up", "--name", name, "--nodes", strconv.Itoa(nodes), "--kubeconfig", kubeconfig)
	if _, err := output(up); err != nil {
		return used, err
	}
	defer func() {
		_, downErr := output(exec.CommandContext(context.WithoutCancel(ctx), s.binary, "cluster", "down", "--name", name))
		err = errors.Join(err, downErr, os.RemoveAll(kubeconfig))
	}()
	tool, report, err := b.runBinary(ctx, s.binary, kubeconfig, "pods.yaml")
	if err != nil {
		return used, err
	}
	programs, err := programCosts(name)
	if err != nil {
		return used, err
	}
	used = bill{tool, tool}
	tool.print(s.name + ", the tool")
	for _, program := range programs {
		program.print("  " + program.name)
		used.total.cpu += program.cpu
		used.total.mebibytes += program.mebibytes
	}
	used.total.print(s.name + ", in all")
	return used, startupSamples(report, podCount)
}

type programCost struct {
	name string
	cost
}

// programCosts reads what each program of a kept cluster has used so far.
func programCosts(cluster string) ([]programCost, error) {
	pattern, err := cachedir.Path("", "local", "kept", cluster, "*.pid")
	if err != nil {
		return nil, err
	}
	files, err := filepath.Glob(pattern)
	if len(files) == 0 {
		return nil, errors.Join(errors.New("no file matches "+pattern), err)
	}
	var costs []programCost
	for _, file := range files {
		used, err := processCost(file)
		if err != nil {
			return nil, err
		}
		costs = append(costs, programCost{strings.TrimSuffix(filepath.Base(file), ".pid"), used})
	}
	return costs, nil
}

func processCost(pidFile string) (cost, error) {
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return cost{}, err
	}
	pid, err := strconv.Atoi(string(text))
	if err != nil {
		return cost{}, err
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return cost{}, err
	}
	stat, statErr := process.Stat()
	status, statusErr := process.NewStatus()
	return cost{cpu: stat.CPUTime(), mebibytes: float64(status.VmHWM) / (1 << 20)}, errors.Join(statErr, statusErr)
}
