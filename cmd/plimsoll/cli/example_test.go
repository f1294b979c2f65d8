package cli_test

import (
	"context"
	"fmt"
	"io"

	"github.com/plimsoll/plimsoll/cmd/plimsoll/cli"
	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

type backupConfig struct {
	Bucket string `json:"bucket" doc:"Where the backups are."`
}

type backupAge struct{ config backupConfig }

func (backupAge) Start(context.Context, *framework.Env) error { return nil }

func (b backupAge) Gather(context.Context) (result reports.Result, err error) {
	result.Doubt("no backup was found in " + b.config.Bucket)
	return result, nil
}

// A binary of your own passes os.Args[1:], and exits with the code.
func ExampleMain() {
	method := framework.Define(framework.Method{Name: "BackupAge", Summary: "Checks the newest backup."},
		func(config backupConfig) backupAge { return backupAge{config} })

	code := cli.Main(context.Background(), cli.Options{
		Args:    []string{"explain", "BackupAge"},
		Methods: []framework.Method{method},
		Stdout:  io.Discard,
	})
	fmt.Println("exit code", code)
	// Output: exit code 0
}
