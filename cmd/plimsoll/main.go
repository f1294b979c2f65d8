// Command plimsoll runs scenarios against Kubernetes clusters, measures what they do, and gives a verdict.
package main

import (
	"context"
	"os"

	"github.com/plimsoll/plimsoll/cmd/plimsoll/cli"
)

func main() {
	os.Exit(cli.Main(context.Background(), cli.Options{Args: os.Args[1:]}))
}
