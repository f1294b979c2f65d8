package child

import (
	"fmt"
	"net/netip"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// portFinder lists the machine's sockets once for all its calls, as the kernel takes some 15 ms over that list.
type portFinder struct {
	once sync.Once
	// listening has the address of each socket, by the name that a process's open files give it.
	listening map[string]netip.AddrPort
}

// listenersOf leaves out what it cannot read: a process that has just ended, or IPv6 where the kernel has none.
func (f *portFinder) listenersOf(pids []int) (addresses []netip.AddrPort) {
	f.once.Do(func() { f.listening = listeningSockets() })
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		files, _ := process.FileDescriptorTargets()
		for _, file := range files {
			if address, listens := f.listening[file]; listens {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

func listeningSockets() map[string]netip.AddrPort {
	system, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	v4, _ := system.NetTCP()
	v6, _ := system.NetTCP6()
	listening := map[string]netip.AddrPort{}
	for _, socket := range append(v4, v6...) {
		if socket.St == unix.BPF_TCP_LISTEN {
			address, _ := netip.AddrFromSlice(socket.LocalAddr)
			listening[fmt.Sprintf("socket:[%d]", socket.Inode)] = netip.AddrPortFrom(address.Unmap(), uint16(socket.LocalPort))
		}
	}
	return listening
}
