package local

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/etcd"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/poll"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
)

const (
	definitionsPrefix = registry + "apiextensions.k8s.io/customresourcedefinitions/"
	// probeLease is the object with which the garbage collector is tested.
	probeLease = "plimsoll-collector-probe"
	// collectorLimit allows for a kind that cannot be listed, which the garbage collector waits 30 s for when it starts.
	collectorLimit = 2 * time.Minute
)

// LearnKinds starts the controller manager again, as nothing else makes it read discovery before its time.
// A changed definition counts as new. The API server cuts the watches of its kind, and the collector pauses for longer each time.
func (c *cluster) LearnKinds(ctx context.Context) error {
	store, err := c.etcd()
	if err != nil {
		return err
	}
	definitions, revision, err := store.List(ctx, definitionsPrefix)
	anyIsNew := slices.ContainsFunc(definitions, func(definition etcd.Entry) bool { return definition.Modified > c.kindsLearnt })
	if err != nil || !anyIsNew {
		return err
	}
	if err := c.group.Stop(programs.ControllerManager); err != nil {
		return err
	}
	if err := c.StartComponent(ctx, clusters.ControllerManager); err != nil {
		return err
	}
	c.kindsLearnt = revision
	return c.awaitCollector(ctx)
}

// awaitCollector waits until the garbage collector has deleted a new object whose owner does not exist.
// The collector has then read every kind that it knows, and the controller manager is keeping up with its watches.
func (c *cluster) awaitCollector(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, collectorLimit, fmt.Errorf("not within %s", collectorLimit))
	defer cancel()
	client, err := coordinationv1client.NewForConfigAndClient(c.supervisor, c.http)
	if err != nil {
		return err
	}
	leases := client.Leases(metav1.NamespaceSystem)
	owner := metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: probeLease, UID: uuid.NewUUID()}
	probe := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: probeLease, OwnerReferences: []metav1.OwnerReference{owner}}}
	_, err = leases.Create(ctx, probe, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) { // an interrupted wait may have left its probe
		return fmt.Errorf("testing the garbage collector: %w", err)
	}
	return poll.Until(ctx, 50*time.Millisecond, func(ctx context.Context) error {
		_, err := leases.Get(ctx, probeLease, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(errors.New("the garbage collector does not collect"), err)
	})
}
