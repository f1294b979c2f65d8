package processes_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/plimsoll/plimsoll/framework/processes"
)

// init makes the test binary, with the arguments `listen NETWORK ADDRESS`, listen there.
// The socket is tied to the loopback device, so that no other machine can reach it at any address.
func init() { //nolint:gochecknoinits // TestMain is shared with the systems that cannot tie a socket to a device
	if len(os.Args) < 4 || os.Args[1] != "listen" {
		return
	}
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) (err error) {
		_ = socket.Control(func(fd uintptr) { err = syscall.BindToDevice(int(fd), "lo") })
		return err
	}}
	listener, err := config.Listen(context.Background(), os.Args[2], os.Args[3])
	for err == nil {
		_, err = listener.Accept()
	}
	panic(err)
}

func TestAListenerBeyondLoopbackIsNamedWithItsSetting(t *testing.T) {
	t.Parallel()
	listen := func(arguments ...string) []string { return append([]string{os.Args[0], "listen"}, arguments...) }
	// inChild keeps the port out of the spec's texts, and listens in a child of the command.
	inChild := []string{"sh", "-c", `"$0" listen tcp4 ":$PORT_WEB"; exit`, os.Args[0]}
	for name, c := range map[string]struct {
		spec processes.Spec
		want string
	}{
		"on loopback": {processes.Spec{Command: listen("tcp", "127.0.0.1:$(PORT_WEB)")}, ""},
		"by a flag": {
			processes.Spec{Command: append(inChild, "--address=:$(PORT_WEB)")},
			"on 0.0.0.0:%d (port web), where other machines may reach it: set --address to 127.0.0.1:$(PORT_WEB)",
		},
		"on IPv6 too": {
			processes.Spec{Command: listen("tcp", ":$(PORT_WEB)")},
			":%d (port web), where other machines may reach it: set argument 3 to 127.0.0.1:$(PORT_WEB)",
		},
		"by a variable": {
			processes.Spec{Command: inChild, Env: map[string]string{"ADDRESS": "0.0.0.0:$(PORT_WEB)"}},
			"set ADDRESS in env to 127.0.0.1:$(PORT_WEB)",
		},
		"by a file": {
			processes.Spec{Command: inChild, Files: map[string]string{"etc/config": "metrics:\n  bindAddress: \":$(PORT_WEB)\"\n"}},
			"set bindAddress in file etc/config to 127.0.0.1:$(PORT_WEB)",
		},
		"by its number": {
			processes.Spec{Command: append(inChild, "--port", "$(PORT_WEB)")},
			"set the host or bind address that goes with --port to 127.0.0.1",
		},
		"a webhook": {
			processes.Spec{Command: inChild, Webhook: &processes.Webhook{Service: "nobody/hooks", Port: "web"}},
			`set Host: "127.0.0.1" in webhook.Options`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, spec := newRig(t), c.spec
			spec.Name, spec.Ports, spec.Ready = "toy", []string{"web"}, &processes.Probe{Port: "web"}
			found := r.start(spec).Exposures()
			want := strings.Replace(c.want, "%d", fmt.Sprint(r.Runs("toy")[0].Ports["web"]), 1)
			if len(found) != min(len(want), 1) || !strings.Contains(fmt.Sprint(found), want) {
				t.Errorf("got %v, want %q", found, want)
			}
		})
	}
}
