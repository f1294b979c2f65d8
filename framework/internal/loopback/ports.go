// Package loopback gives the programs that Plimsoll runs on this machine their ports and certificates.
package loopback

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// Address is the host and port of a listener on loopback.
func Address(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// FreePorts picks ports below the range that systems hand to outgoing connections,
// one of which could otherwise take the port of a stopped program.
func FreePorts(count int) ([]int, error) {
	var ports []int
	for failures := 0; len(ports) < count; {
		port := 11000 + rand.IntN(19000)
		l, err := net.Listen("tcp", Address(port))
		if err == nil {
			defer l.Close() // held until all are picked, so that they differ
			ports = append(ports, port)
			continue
		}
		failures++
		if failures > 100+count {
			return nil, fmt.Errorf("no free port on loopback: %w", err)
		}
	}
	return ports, nil
}
