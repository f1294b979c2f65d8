package child

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
)

func TestAFinderListsTheSocketsOnce(t *testing.T) {
	listen := func() netip.AddrPort {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp4", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		return netip.MustParseAddrPort(listener.Addr().String())
	}
	self, finder := []int{os.Getpid()}, &portFinder{}

	early := listen()
	if found := finder.listenersOf([]int{os.Getppid()}); slices.Contains(found, early) {
		t.Errorf("the parent has %v, with this process's %v", found, early)
	}
	late := listen()
	if found := finder.listenersOf(self); !slices.Contains(found, early) || slices.Contains(found, late) {
		t.Errorf("the same finder gives %v, want %v without %v", found, early, late)
	}
	if found := new(portFinder).listenersOf(self); !slices.Contains(found, late) {
		t.Errorf("a new finder gives %v, without %v", found, late)
	}
}
