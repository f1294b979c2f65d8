// Command fetch puts etcd or kwok in Plimsoll's cache, and prints its path. It serves the scripts in hack.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
)

func main() {
	if len(os.Args) != 2 || os.Args[1] != programs.Etcd && os.Args[1] != programs.Kwok {
		fmt.Fprintln(os.Stderr, "usage: fetch etcd|kwok")
		os.Exit(2)
	}
	progress := func(line string) { fmt.Fprintln(os.Stderr, line) }
	path, err := programs.Support(context.Background(), os.Args[1], clusters.Options{Progress: progress})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(path)
}
