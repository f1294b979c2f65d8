package suite

import (
	"context"
	"encoding/json"

	"github.com/onsi/ginkgo/v2"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/reports"
)

// Share gives a Ginkgo suite one cluster, however many processes run it. Call it once, at the top
// level of a file: it is the suite's SynchronizedBeforeSuite. The setup functions run once, before any spec.
//
// A spec that injects a fault disturbs all others, so it must be Serial.
func Share(spec clusters.Spec, setup ...func(context.Context, *Cluster)) *Cluster {
	shared := &Cluster{spec: spec}
	ginkgo.SynchronizedBeforeSuite(func(ctx ginkgo.SpecContext) []byte {
		shared.handle = Start(ctx, ginkgo.GinkgoT(), spec).handle
		for _, f := range setup {
			f(ctx, shared)
		}
		loan, err := lend(shared.handle)
		if err != nil {
			ginkgo.Fail("share the cluster: " + err.Error())
		}
		return loan
	}, func(loan []byte) {
		if shared.handle != nil {
			return
		}
		handle, err := borrow(loan)
		if err != nil {
			ginkgo.Fail("reach the shared cluster: " + err.Error())
		}
		shared.handle, shared.borrowed = handle, true
	}, ginkgo.Offset(1))
	return shared
}

// loan is a cluster as another process sees it.
type loan struct {
	Cluster reports.Cluster
	File    []byte
	config  *rest.Config
}

func lend(cluster clusters.Cluster) ([]byte, error) {
	file, err := cluster.Kubeconfig()
	if err != nil {
		return nil, err
	}
	return json.Marshal(loan{Cluster: cluster.Info(), File: file})
}

func borrow(data []byte) (*loan, error) {
	var l loan
	err := json.Unmarshal(data, &l)
	if err == nil {
		l.config, err = clientcmd.RESTConfigFromKubeConfig(l.File)
	}
	if err != nil {
		return nil, err
	}
	l.config.QPS = -1
	return &l, nil
}

func (l *loan) Info() reports.Cluster       { return l.Cluster }
func (l *loan) Config() *rest.Config        { return rest.CopyConfig(l.config) }
func (l *loan) Kubeconfig() ([]byte, error) { return l.File, nil }
func (l *loan) Disposable() bool            { return false }
func (l *loan) Close(context.Context) error { return nil }
