package kube

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

func TestAStallOpensNoMoreConnectionsThanItNeeds(t *testing.T) {
	const requests, streams = 60, 10
	for name, most := range map[string]int64{"HTTP/2": 2 * requests / streams, "HTTP/1": requests + 1} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			// No request is answered until all are under way at once.
			var connections, arrived atomic.Int64
			all := make(chan struct{})
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if path.Base(r.URL.Path) == "held" {
					if arrived.Add(1) == requests {
						close(all)
					}
					select {
					case <-all:
					case <-ctx.Done():
					}
				}
				_, _ = w.Write([]byte("{}"))
			}))
			server.EnableHTTP2, server.Config.HTTP2 = name == "HTTP/2", &http.HTTP2Config{MaxConcurrentStreams: streams}
			server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
				if state == http.StateNew {
					connections.Add(1)
				}
			}
			server.StartTLS()
			defer server.Close()
			client, err := New(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}, Options{Traffic: ReadLoad})
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			get := func(name string) {
				if _, err := client.Do(ctx, Request{Method: http.MethodGet, Path: "/api/v1/nodes/" + name}); err != nil {
					t.Error(err)
				}
			}
			get("first")
			var running sync.WaitGroup
			for range requests {
				running.Go(func() { get("held") })
			}
			running.Wait()
			if connections.Load() > most {
				t.Errorf("%d connections were opened, want at most %d", connections.Load(), most)
			}
		})
	}
}
