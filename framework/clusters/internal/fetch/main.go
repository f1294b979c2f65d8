// Command fetch puts etcd or all four programs in Plimsoll's cache, and prints their paths. It serves the scripts in hack.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
)

func main() {
	ctx, opts := context.Background(), clusters.Options{Progress: func(line string) { fmt.Fprintln(os.Stderr, line) }}
	paths := programs.Paths{}
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "all":
		paths, err = programs.All(ctx, args[1], opts)
	case len(args) == 1 && args[0] == programs.Etcd:
		paths[programs.Etcd], err = programs.EtcdPath(ctx, opts)
	default:
		fmt.Fprintln(os.Stderr, "usage: fetch etcd | all KUBERNETES_VERSION")
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	for _, path := range paths {
		fmt.Println(path)
	}
}
