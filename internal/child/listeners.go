package child

import (
	"net/netip"
	"slices"
)

// Listeners returns the TCP addresses on which the command listens, with what the table shows it to have started. They are in order.
func (p *Process) Listeners(table Table) []netip.AddrPort {
	addresses := table.ports.listenersOf(p.account.pids(table))
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	return slices.Compact(addresses)
}

// pids returns those of the members.
func (a *account) pids(table Table) (pids []int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return nil
	}
	a.addMembers(table)
	for member := range a.members {
		pids = append(pids, member.pid)
	}
	return pids
}
