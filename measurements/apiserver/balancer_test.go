package apiserver_test

import (
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/apiserver"
	"github.com/plimsoll/plimsoll/reports"
)

// balance passes each TCP connection to one of the servers, by the connection's number.
func balance(t *testing.T, pick func(int) *server) *framework.Env {
	listener := httptest.NewUnstartedServer(nil).Listener
	t.Cleanup(func() { listener.Close() })
	go func() {
		for n := 0; ; n++ {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			out, err := net.Dial("tcp", pick(n).env.Config().Host[len("http://"):])
			if err != nil {
				in.Close()
				continue
			}
			go func() { _, _ = io.Copy(out, in); out.Close() }()
			go func() { _, _ = io.Copy(in, out); in.Close() }()
		}
	}()
	env, err := framework.NewEnv(&rest.Config{Host: "http://" + listener.Addr().String()}, framework.EnvOptions{})
	must(t, err)
	t.Cleanup(env.Close)
	return env
}

func TestBehindATCPBalancer(t *testing.T) {
	t.Parallel()
	const createPod = `verb="POST",resource="pods",subresource="",scope="resource"`
	for name, test := range map[string]struct {
		// busy says which connections lead to the server that takes the run's five writes.
		busy    func(connection int) bool
		writes  []int
		verdict reports.Verdict
		reason  string
	}{
		"in turn, and slow":  {func(n int) bool { return n%2 == 1 }, []int{0, 0, 5}, reports.Fail, "POST pods"},
		"seldom, and quick":  {func(n int) bool { return n == 4 }, []int{5}, reports.Pass, ""},
		"only the idle one":  {func(int) bool { return false }, []int{0, 0, 5}, reports.Inconclusive, "0 of the run's 5 writes of pods"},
		"only the run's one": {func(int) bool { return true }, []int{5}, reports.Pass, ""},
	} {
		t.Run(name, func(t *testing.T) {
			started := time.Now().Add(-time.Hour)
			a, b := process(started, 1, 1), process(started.Add(300*time.Millisecond), 1, 1)
			idle, busy := serve(t, a+calls(getPod, 1)), serve(t, b+calls(getPod, 1))
			env, m := balance(t, func(n int) *server { return map[bool]*server{false: idle, true: busy}[test.busy(n)] }), apiserver.NewResponsiveness(apiserver.ResponsivenessConfig{})
			must(t, m.Start(t.Context(), env))
			for i := range 5 {
				env.Wrote(framework.Write{APIVersion: "v1", Kind: "Pod", Name: fmt.Sprint(i)})
			}
			idle.page.Store(a + calls(getPod, 9))
			wantVerdict(t, busy.gather(t, m, b+calls(getPod, 1)+calls(createPod, test.writes...)), test.verdict, test.reason)
		})
	}
}
