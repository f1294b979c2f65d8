package cl2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/child"
)

func execute(ctx context.Context, env *framework.Env, config execConfig) (e execution, err error) {
	options := env.Options()
	if options.Cluster == nil {
		return e, errors.New("the environment has no cluster to make a kubeconfig of")
	}
	private, err := os.MkdirTemp(options.PrivateDir, "plimsoll-exec-")
	if err != nil {
		return e, err
	}
	defer os.RemoveAll(private)
	kubeconfig := filepath.Join(private, "kubeconfig")
	content, err := options.Cluster.Kubeconfig()
	if err == nil {
		err = os.WriteFile(kubeconfig, content, 0o600)
	}
	if err != nil {
		return e, err
	}
	output, err := os.CreateTemp(cmp.Or(options.OutputDir, private), "exec-*.log")
	if err != nil {
		return e, err
	}
	defer output.Close()
	if options.OutputDir != "" {
		e.Log = filepath.Base(output.Name())
	}
	for {
		began := time.Now()
		err = attempt(ctx, config, kubeconfig, output)
		if e.Attempts, e.Seconds = e.Attempts+1, time.Since(began).Seconds(); err == nil {
			return e, nil
		} else if e.Attempts >= config.Retries {
			e.Failure = fmt.Sprintf("%s: %v", filepath.Base(config.Command[0]), err)
			return e, nil
		}
		select {
		case <-ctx.Done():
			return e, context.Cause(ctx)
		case <-time.After(ptr.Deref(config.BackoffDelay, time.Second)):
		}
	}
}

func attempt(ctx context.Context, config execConfig, kubeconfig string, output *os.File) error {
	lookUp := func(name string) string {
		if name == "KUBECONFIG" {
			return kubeconfig
		}
		return os.Getenv(name)
	}
	args := make([]string, len(config.Command))
	for i, arg := range config.Command {
		args[i] = os.Expand(arg, lookUp)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Environ(), "KUBECONFIG="+kubeconfig), output, output
	process, err := child.Start(cmd)
	if err != nil {
		return err
	}
	limit := cmp.Or(config.Timeout, time.Hour)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("still running after %v", limit))
	defer cancel()
	return process.Wait(ctx)
}
