package readiness_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/readiness"
)

func Example() {
	// This stands in for an API server that has lost its etcd.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "[-]etcd failed: reason withheld", http.StatusInternalServerError)
	}))
	defer server.Close()

	env, err := framework.NewEnv(&rest.Config{Host: server.URL}, framework.EnvOptions{Name: "edge"})
	if err != nil {
		panic(err)
	}
	defer env.Close()
	probes := readiness.New(readiness.Config{})
	if err := probes.Start(context.Background(), env); err != nil {
		panic(err)
	}
	for _, status := range probes.Statuses() {
		fmt.Println(status.Cluster, status.State, status.FailedChecks)
	}
	// Output: edge not_ready [etcd]
}
