// Command operator is a small real operator, for the bundled scenario of that name to measure.
// Its leading replica gives each Widget a ConfigMap, and then marks the Widget Ready.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Getenv("POD_NAMESPACE"), os.Getenv("POD_NAME")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, namespace, pod string) error {
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	config.QPS, config.Burst = 200, 400
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	leases, err := coordinationv1client.NewForConfig(config)
	if err != nil {
		return err
	}
	// The lease is not released on the way out, so a failover takes as long as it does after a crash.
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: "widget-operator"},
			Client:     leases,
			LockConfig: resourcelock.ResourceLockConfig{Identity: pod},
		},
		LeaseDuration: 10 * time.Second, RenewDeadline: 8 * time.Second, RetryPeriod: time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: newController(client, namespace).run,
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	if elector.Run(ctx); ctx.Err() == nil {
		return errors.New("lost the lease")
	}
	return nil
}
