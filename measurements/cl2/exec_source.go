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
	"github.com/plimsoll/plimsoll/internal/times"
)

// execute runs the command until an attempt succeeds or the attempts are used up.
func execute(ctx context.Context, env *framework.Env, config execConfig) (execution, error) {
	options := env.Options()
	if options.Cluster == nil {
		return execution{}, errors.New("the environment has no cluster to make a kubeconfig of")
	}
	private, err := os.MkdirTemp(options.PrivateDir, "plimsoll-exec-")
	if err != nil {
		return execution{}, err
	}
	defer os.RemoveAll(private)
	kubeconfig, err := child.WriteKubeconfig(private, options.Cluster, env.Redactor())
	if err != nil {
		return execution{}, err
	}
	log, err := child.CreateLog(filepath.Join(cmp.Or(options.OutputDir, private), "exec-measurement.log"), env.Redactor())
	if err != nil {
		return execution{}, err
	}
	defer log.Close()
	arguments := expandArguments(config.Command, kubeconfig)
	env.Redactor().AddCommand(arguments)

	var result execution
	if options.OutputDir != "" {
		result.Log = filepath.Base(log.Path())
	}
	for {
		began := time.Now()
		err := attempt(ctx, arguments, kubeconfig, log, cmp.Or(config.Timeout, time.Hour))
		result.Attempts++
		result.Seconds = time.Since(began).Seconds()
		if err == nil {
			return result, nil
		}
		if result.Attempts >= config.Retries {
			result.Failure = env.Redactor().Text(fmt.Sprintf("%s: %v", filepath.Base(config.Command[0]), err))
			return result, nil
		}
		if !times.Sleep(ctx, ptr.Deref(config.BackoffDelay, time.Second)) {
			return result, context.Cause(ctx)
		}
	}
}

// expandArguments fills in each $VARIABLE from the process's environment.
func expandArguments(command []string, kubeconfig string) []string {
	lookUp := func(name string) string {
		if name == "KUBECONFIG" {
			return kubeconfig
		}
		return os.Getenv(name)
	}
	arguments := make([]string, len(command))
	for i, argument := range command {
		arguments[i] = os.Expand(argument, lookUp)
	}
	return arguments
}

func attempt(ctx context.Context, arguments []string, kubeconfig string, log *child.Log, timeout time.Duration) error {
	command := exec.Command(arguments[0], arguments[1:]...)
	command.Env = append(command.Environ(), "KUBECONFIG="+kubeconfig)
	process, err := child.StartLogged(command, log)
	if err != nil {
		return err
	}
	return process.WaitAtMost(ctx, timeout)
}
