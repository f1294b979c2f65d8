package leases_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/leases"
)

// A program that must know how many servers there are counts their leases, and collects those of dead ones.
func Example() {
	config, err := clientcmd.BuildConfigFromFlags("", "kubeconfig")
	if err != nil {
		log.Fatal(err)
	}
	env, err := framework.NewEnv(config, framework.EnvOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer env.Close()

	const servers = "k8s-app=konnectivity-server"
	counter := leases.New(leases.Config{Namespace: "kube-system", LabelSelector: servers})
	collector := leases.NewCollector(leases.CollectorConfig{Namespace: "kube-system", LabelSelector: servers, Grace: time.Minute})
	for _, m := range []framework.Measurement{counter, collector} {
		if err := m.Start(context.Background(), env); err != nil {
			log.Print(err)
			return
		}
	}
	fmt.Println("connections to open:", counter.Counts().Effective)
}

func ExampleCollectorConfig_Validate() {
	fmt.Println(leases.CollectorConfig{Namespace: "kube-system"}.Validate())
	// Output: labelSelector is required, and must ask for a label that the leases have: else every expired lease would be deleted
}
