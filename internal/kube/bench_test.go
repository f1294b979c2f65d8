package kube

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
)

type countingConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countingConn) Write(data []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(data)
}

// BenchmarkBatching sends many small reads at once over HTTP/2. The time includes the server, which is in the same process.
func BenchmarkBatching(b *testing.B) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte("{}"))
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	for name, traffic := range map[string]Traffic{"with": ReadLoad, "without": Requests} {
		b.Run(name, func(b *testing.B) {
			var writes atomic.Int64
			config := &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
			config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, address)
				return countingConn{conn, &writes}, err
			}
			client, err := New(config, Options{Traffic: traffic})
			if err != nil {
				b.Fatal(err)
			}
			defer client.Close()
			b.SetParallelism(32)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if _, err := client.Once(b.Context(), Request{Method: http.MethodGet, Path: "/"}); err != nil {
						b.Error(err)
					}
				}
			})
			b.ReportMetric(float64(writes.Load())/float64(b.N), "writes/op")
		})
	}
}
