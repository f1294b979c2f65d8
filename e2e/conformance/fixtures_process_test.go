package conformance

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

// asCaller is the argument that makes the test binary a process which sends one request, and then serves metrics.
const asCaller = "caller"

func actAsCaller() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err == nil {
		_, err = discovery.NewDiscoveryClientForConfigOrDie(config).ServerVersion()
	}
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, `controller_runtime_reconcile_total{controller="a",result="success"} 1`)
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT_METRICS"), nil))
}

func (f fixtures) Reconciles() fixture {
	caller := f.APICalls()
	caller.params = "process: caller, port: metrics"
	return caller
}

func (fixtures) APICalls() fixture {
	return fixture{params: "process: caller", asks: true, selfFed: true, elsewhere: true, options: func(w *world, options *framework.EnvOptions) {
		set := processes.NewSet(w.cluster, processes.Options{})
		w.Cleanup(func() { w.must(set.Close(context.Background())) })
		self, err := os.Executable()
		w.must(err)
		_, err = set.Start(w.Context(), processes.Spec{Name: asCaller, Command: []string{self, asCaller}, Ports: []string{"metrics"}})
		w.must(err)
		testcluster.Eventually(w, func() error {
			if calls, _ := set.Calls(asCaller); len(calls) == 0 {
				return errors.New("no request yet")
			}
			return nil
		})
		options.Processes = set
	}}
}
