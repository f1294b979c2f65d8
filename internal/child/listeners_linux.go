package child

import (
	"fmt"
	"net/netip"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// listenersOf leaves out what it cannot read: a process that has just ended, or IPv6 where the kernel has none.
func listenersOf(pids []int) (addresses []netip.AddrPort) {
	isOpen := map[string]bool{}
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		files, _ := process.FileDescriptorTargets()
		for _, file := range files {
			isOpen[file] = true
		}
	}
	system, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	v4, _ := system.NetTCP()
	v6, _ := system.NetTCP6()
	for _, socket := range append(v4, v6...) {
		if socket.St == unix.BPF_TCP_LISTEN && isOpen[fmt.Sprintf("socket:[%d]", socket.Inode)] {
			address, _ := netip.AddrFromSlice(socket.LocalAddr)
			addresses = append(addresses, netip.AddrPortFrom(address.Unmap(), uint16(socket.LocalPort)))
		}
	}
	return addresses
}
