//go:build !linux

package child

import (
	"net/netip"

	"github.com/shirou/gopsutil/v4/net"
)

// portFinder asks the system about each process.
type portFinder struct{}

func (*portFinder) listenersOf(pids []int) (addresses []netip.AddrPort) {
	for _, pid := range pids {
		sockets, _ := net.ConnectionsPid("tcp", int32(pid)) // the process may just have ended
		for _, socket := range sockets {
			if socket.Status != "LISTEN" {
				continue
			}
			address, err := netip.ParseAddr(socket.Laddr.IP)
			if err != nil { // lsof writes every address as *
				address = netip.IPv4Unspecified()
			}
			addresses = append(addresses, netip.AddrPortFrom(address.Unmap(), uint16(socket.Laddr.Port)))
		}
	}
	return addresses
}
