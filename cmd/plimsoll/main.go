// Command plimsoll runs scenarios against Kubernetes clusters, measures what they do, and gives a verdict.
package main

import (
	"context"
	"os"

	"k8s.io/klog/v2"

	"github.com/plimsoll/plimsoll/cmd/plimsoll/cli"
)

func main() {
	klog.SetLogger(klog.Logger{}) // client-go logs errors that it also returns
	os.Exit(cli.Main(context.Background(), cli.Options{Args: os.Args[1:]}))
}
