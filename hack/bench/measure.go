package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/local"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
)

// cost is what one process used.
type cost struct{ wall, cpu, mebibytes float64 }

func (c cost) print(tool string) {
	fmt.Printf("  %-26s wall %7.2f s   CPU %6.2f s   peak %5.0f MiB\n", tool, c.wall, c.cpu, c.mebibytes)
}

func median(costs []cost, by func(cost) float64) cost {
	slices.SortFunc(costs, func(a, b cost) int { return cmp.Compare(by(a), by(b)) })
	return costs[len(costs)/2]
}

// onFreshCluster starts a cluster for use alone, so that no run inherits another's load.
func (b *bench) onFreshCluster(ctx context.Context, nodes int, use func(kubeconfig string) error) (err error) {
	cluster, err := local.Create(ctx, clusters.Spec{Name: "bench", Nodes: nodes}, clusters.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Close(context.WithoutCancel(ctx))) }()
	data, err := cluster.Kubeconfig()
	if err != nil {
		return err
	}
	path := filepath.Join(b.scratch, "kubeconfig")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	return use(path)
}

// output runs a command, and quotes the end of what it printed if it fails.
func output(command *exec.Cmd) ([]byte, error) {
	printed, err := command.CombinedOutput()
	if err != nil {
		return printed, fmt.Errorf("%s: %w\n%s", command, err, printed[max(0, len(printed)-4000):])
	}
	return printed, nil
}

// timed runs a command under GNU time. A direct child's peak memory would start from this process's own.
func (b *bench) timed(ctx context.Context, command ...string) (cost, error) {
	figures := filepath.Join(b.scratch, "time")
	started := time.Now()
	_, err := output(exec.CommandContext(ctx, "/usr/bin/time", append([]string{"-o", figures, "-f", "%U %S %M"}, command...)...))
	wall := time.Since(started).Seconds()
	if err != nil {
		return cost{}, err
	}
	data, err := os.ReadFile(figures)
	if err != nil {
		return cost{}, err
	}
	var user, system, kibibytes float64
	_, err = fmt.Fscan(bytes.NewReader(data), &user, &system, &kibibytes)
	return cost{wall: wall, cpu: user + system, mebibytes: kibibytes / 1024}, err
}

func (b *bench) runPlimsoll(ctx context.Context, kubeconfig, scenario string, flags ...string) (cost, *reports.Report, error) {
	return b.runBinary(ctx, b.plimsoll, kubeconfig, scenario, flags...)
}

func (b *bench) runBinary(ctx context.Context, binary, kubeconfig, scenario string, flags ...string) (cost, *reports.Report, error) {
	dir := b.emptyReportDir()
	command := []string{binary, "run", filepath.Join(b.scenarios, scenario), "--kubeconfig", kubeconfig, "--report-dir", dir}
	used, err := b.timed(ctx, append(command, flags...)...)
	if err != nil {
		return cost{}, nil, err
	}
	report, err := store.Read(filepath.Join(dir, "report.json"))
	return used, report, err
}

func (b *bench) runClusterLoader(ctx context.Context, kubeconfig, scenario string, flags ...string) (cost, error) {
	command := []string{
		b.clusterLoader, "--provider=kind", "--kubeconfig=" + kubeconfig, "--enable-exec-service=false",
		"--masterip=127.0.0.1", "--master-internal-ip=127.0.0.1", "--mastername=local",
		"--testconfig=" + filepath.Join(b.scenarios, scenario), "--report-dir=" + b.emptyReportDir(),
	}
	return b.timed(ctx, append(command, flags...)...)
}

// reportDir holds the latest run.
func (b *bench) reportDir() string { return filepath.Join(b.scratch, "report") }

func (b *bench) emptyReportDir() string {
	_ = os.RemoveAll(b.reportDir()) // a run refuses a folder that still holds a report
	return b.reportDir()
}

// runKubeBurner runs in the scratch folder, as kube-burner writes its log where it is started.
func (b *bench) runKubeBurner(ctx context.Context, kubeconfig string) (cost, error) {
	if err := os.CopyFS(filepath.Join(b.scratch, "burner"), os.DirFS(filepath.Join(b.scenarios, "kube-burner"))); err != nil {
		return cost{}, err
	}
	return b.timed(ctx, "env", "-C", filepath.Join(b.scratch, "burner"), b.kubeBurner, "init", "--config=pods.yaml", "--kubeconfig="+kubeconfig)
}

// startupSamples checks that the run timed every pod, once.
func startupSamples(report *reports.Report, want int) error {
	for _, result := range report.Measurements {
		if m, ok := result.Metric("startup.p99"); ok {
			fmt.Printf("  start-up samples %d of %d, p99 %s\n", m.Samples, want, m.Text())
			if m.Samples == want {
				return nil
			}
		}
	}
	return fmt.Errorf("the report does not hold %d start-up samples", want)
}
