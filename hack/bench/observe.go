package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// observe reads an observer's memory ten times while another process keeps pods coming and going.
func (b *bench) observe(ctx context.Context) error {
	return b.onFreshCluster(ctx, nodes, func(kubeconfig string) error {
		command := func(verb, file string, flags ...string) *exec.Cmd {
			cmd := exec.CommandContext(ctx, b.plimsoll, append([]string{
				verb, filepath.Join(b.scenarios, file), "--kubeconfig", kubeconfig, "--report-dir", filepath.Join(b.scratch, verb),
			}, flags...)...)
			cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
			return cmd
		}
		churn := command("run", "churn.yaml", "--keep", "--set", fmt.Sprint("Seconds=", int(b.observeFor.Seconds())))
		observer := command("observe", "observe.yaml", "--for", (b.observeFor + time.Second).String())
		observer.Stdout = os.Stdout
		if err := churn.Start(); err != nil {
			return err
		}
		if err := observer.Start(); err != nil {
			return errors.Join(err, churn.Cancel(), churn.Wait())
		}
		sizes, err := sampleMemory(ctx, observer.Process.Pid, 10, b.observeFor/10)
		if err = errors.Join(err, observer.Wait(), churn.Wait()); err != nil {
			return err
		}
		fmt.Printf("  resident MiB, every %s: %.0f\n", b.observeFor/10, sizes)
		atMost("memory at the end / at half time", sizes[9]/sizes[4], 1.05)
		return nil
	})
}

func sampleMemory(ctx context.Context, pid, count int, every time.Duration) (mebibytes []float64, err error) {
	for range count {
		select {
		case <-time.After(every):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if err != nil {
			return nil, err
		}
		_, rest, _ := strings.Cut(string(status), "VmRSS:")
		var kibibytes float64
		if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
			return nil, fmt.Errorf("the observer has ended: %w", err)
		}
		mebibytes = append(mebibytes, kibibytes/1024)
	}
	return mebibytes, nil
}
