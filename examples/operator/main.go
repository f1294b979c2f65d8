// Command operator is a small real operator, for the bundled scenario of that name to measure.
// Its leading replica gives each Widget a ConfigMap, and then marks the Widget Ready.
// It runs in a pod or as a process step, and can be told to have a bug, to show how each is caught.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

type options struct {
	metricsAddress, webhookAddress, certDir string
	leaseDuration                           time.Duration
	bug                                     bug
}

func main() {
	var o options
	flag.StringVar(&o.metricsAddress, "metrics-address", "", "where to serve /metrics, /debug/pprof and /readyz")
	flag.StringVar(&o.webhookAddress, "webhook-address", "", "where to serve the admission webhook")
	flag.StringVar(&o.certDir, "cert-dir", "", "the folder with the webhook's tls.crt and tls.key")
	flag.DurationVar(&o.leaseDuration, "lease-duration", 10*time.Second, "how long a dead leader is waited for; 0 for no election")
	flag.Var(&o.bug, "bug", "a bug to have: list, hot-loop, leak, duplicate or rbac")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, o); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) error {
	// With no KUBECONFIG, this finds the pod's own account and namespace.
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	access := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	config, err := access.ClientConfig()
	if err != nil {
		return err
	}
	namespace, _, err := access.Namespace()
	if err != nil {
		return err
	}
	metrics := newMetrics()
	config.QPS, config.Burst = 200, 400
	config.Wrap(metrics.countRequests)
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	serve(o, metrics)

	controller := newController(client, namespace, metrics, o.bug)
	if o.leaseDuration == 0 {
		controller.run(ctx)
		return nil
	}
	return lead(ctx, config, namespace, o.leaseDuration, controller.run)
}

// lead does not release the lease on the way out, so a failover takes as long as it does after a crash.
func lead(ctx context.Context, config *rest.Config, namespace string, term time.Duration, work func(context.Context)) error {
	leases, err := coordinationv1client.NewForConfig(config)
	if err != nil {
		return err
	}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: "widget-operator"},
			Client:     leases,
			LockConfig: resourcelock.ResourceLockConfig{Identity: cmp.Or(os.Getenv("POD_NAME"), rand.Text())},
		},
		LeaseDuration: term, RenewDeadline: term * 8 / 10, RetryPeriod: term / 10,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: work, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	elector.Run(ctx)
	if ctx.Err() == nil {
		return errors.New("lost the lease")
	}
	return nil
}
