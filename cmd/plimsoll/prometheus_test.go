//go:build unix && prometheus

package main

import (
	"net"
	"regexp"
	"testing"

	"github.com/plimsoll/plimsoll/hack/testcluster"
)

func TestPrometheusEndsAfterSIGKILL(t *testing.T) {
	d := newDesk(t).withCluster()
	d.inPlace("steps:\n- exec: {command: touch ready}\n- sleep: 1h")
	p := d.start("run", "s.yaml", "--kubeconfig", "k", "--report-dir", "out", "--prometheus")
	d.await("ready")
	started, address := descendants(d, p.Process.Pid), ""
	for _, command := range started {
		if match := regexp.MustCompile(`prometheus .*--web.listen-address=(127\.0\.0\.1:\d+)`).FindStringSubmatch(command); match != nil {
			address = match[1]
		}
	}
	if address == "" {
		t.Fatalf("no Prometheus is on loopback: %v", started)
	}
	testcluster.Eventually(t, func() error { // one that is not up yet might end of its own accord
		connection, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
	d.must(p.Process.Kill())
	p.ends(-1)
	d.awaitEnd(started)
	d.start("cleanup", "out").ends(0)
	d.leftNothing("out")
}
