// Package loopback gives the programs that Plimsoll runs on this machine their ports and certificates.
package loopback

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"time"
)

const (
	// The ports lie below the range that systems hand to outgoing connections, one of which could otherwise take the port of a stopped program.
	firstPort, portCount = 11000, 19000
	// claimTime is how long a program has to open its port, before another may be given the same.
	claimTime = 2 * time.Minute
)

// Address is the host and port of a listener on loopback.
func Address(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// FreePorts picks ports that nothing listens on, and that no run on this machine has just given to a program that is still starting.
func FreePorts(count int) ([]int, error) {
	var ports []int
	for failures := 0; len(ports) < count; {
		port := firstPort + 2*rand.IntN(portCount/2)
		err := claim(port)
		if err == nil {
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

// claim takes an even port if it is free. The port itself has to stay free for its program, so the claim is a UDP socket
// on the odd port after it. Other processes see that, and it ends with this one.
func claim(port int) error {
	marker, err := net.ListenPacket("udp", Address(port+1))
	if err != nil {
		return err
	}
	time.AfterFunc(claimTime, func() { _ = marker.Close() })
	listener, err := net.Listen("tcp", Address(port))
	if err != nil {
		return err
	}
	return listener.Close()
}
