package kubelet

import "net/netip"

// sharedRange serves the pods of nodes that have no range of their own, or have used it up.
const sharedRange = "10.128.0.0/9"

// addresses hands out pod addresses. It goes round each range, so that a freed address is not used again soon.
type addresses struct {
	holders map[netip.Addr]int // users may give two pods one address
	last    map[netip.Prefix]netip.Addr
}

func newAddresses() addresses {
	return addresses{holders: map[netip.Addr]int{}, last: map[netip.Prefix]netip.Addr{}}
}

// next returns an address that no pod holds, from the node's range if it can.
func (a addresses) next(nodeRange netip.Prefix) netip.Addr {
	if address := a.nextIn(nodeRange); address.IsValid() {
		return address
	}
	return a.nextIn(netip.MustParsePrefix(sharedRange))
}

// nextIn returns the zero address if the range is full. It leaves out the first and the last address of the range.
func (a addresses) nextIn(prefix netip.Prefix) netip.Addr {
	for _, after := range []netip.Addr{a.last[prefix], prefix.Masked().Addr()} {
		for address := after.Next(); address.IsValid() && prefix.Contains(address.Next()); address = address.Next() {
			if a.holders[address] == 0 {
				a.last[prefix] = address
				return address
			}
		}
	}
	return netip.Addr{}
}

// move makes the pod that has the address *held hold another. The zero address stands for none.
func (a addresses) move(held *netip.Addr, to netip.Addr) {
	if a.holders[*held] > 1 {
		a.holders[*held]--
	} else {
		delete(a.holders, *held)
	}
	if to.IsValid() {
		a.holders[to]++
	}
	*held = to
}
