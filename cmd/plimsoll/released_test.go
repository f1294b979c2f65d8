//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/scenarios"
)

// The record is of a run that was killed while it held a taint and a ConfigMap. The test plants both as that run left them.
func TestReleasedRunRecordIsCleanedUp(t *testing.T) {
	const id = "20261227-053550-tjjjtt"
	d, ctx := newDesk(t).withCluster(), t.Context()
	left, err := d.core.ConfigMaps("default").Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "left-behind", Labels: map[string]string{"plimsoll.dev/run": id}},
	}, metav1.CreateOptions{})
	d.must(err)
	d.must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := d.core.Nodes().Get(ctx, "node-1", metav1.GetOptions{})
		d.must(err)
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, "plimsoll.dev/fault-taint-9c49c38c", id+"/5tj277")
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "released", Value: "yes", Effect: corev1.TaintEffectPreferNoSchedule})
		_, err = d.core.Nodes().Update(ctx, node, metav1.UpdateOptions{})
		return err
	}))

	d.must(os.CopyFS(d.path("runs"), os.DirFS("testdata/released/runs")))
	ledger := filepath.Join("runs", id, "ledger.jsonl")
	stored, err := os.ReadFile(d.path(ledger))
	d.must(err)
	d.write(ledger, strings.NewReplacer(
		"/ci/kubeconfig", d.path("k"), "https://127.0.0.1:24213", kept.cluster.Config().Host, "62305a7f-5c90-4ff6-8979-c5ca830180ba", string(left.UID),
	).Replace(string(stored)))

	cache := clusters.Options{CacheDir: d.dir}
	if runs, err := scenarios.Uncleaned(cache); err != nil || len(runs) != 1 || runs[0].ID != id || runs[0].Scenario != "killed" {
		t.Fatalf("the runs to clean up are %+v, %v", runs, err)
	}
	if stays, err := scenarios.Cleanup(ctx, id, scenarios.CleanupOptions{Provider: cache}); err != nil || len(stays) > 0 {
		t.Fatalf("clean-up left %q, %v", stays, err)
	}
	if _, err := d.core.ConfigMaps("default").Get(ctx, left.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the ConfigMap is not gone: %v", err)
	}
	node, err := d.core.Nodes().Get(ctx, "node-1", metav1.GetOptions{})
	d.must(err)
	if marks := fmt.Sprint(node.Spec.Taints, node.Annotations); strings.Contains(marks, "released") || strings.Contains(marks, id) {
		t.Errorf("the node keeps the fault: %s", marks)
	}
}
