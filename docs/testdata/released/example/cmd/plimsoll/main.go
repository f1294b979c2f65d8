// Command plimsoll is the usual program, with one more method.
package main

import (
	"context"
	"os"

	"github.com/plimsoll/plimsoll/cmd/plimsoll/cli"
	"github.com/plimsoll/plimsoll/framework"

	"example.com/shop/spread"
)

func main() {
	os.Exit(cli.Main(context.Background(), cli.Options{Args: os.Args[1:], Methods: []framework.Method{spread.Method()}}))
}
