package shop

import (
	"context"
	"crypto/rand"
	"errors"
	"log"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"
)

// The times are controller-runtime's defaults.
const (
	leaseName     = "shop-operator"
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

var errLeaseTaken = errors.New("another replica leads")

// lead starts work once this replica holds the Lease, and returns when it has lost it.
// client-go's own election would link a client for every kind into Plimsoll.
func lead(ctx context.Context, leases coordinationv1client.LeaseInterface, work func(context.Context)) error {
	identity := rand.Text()
	for err := hold(ctx, leases, identity); err != nil; err = hold(ctx, leases, identity) {
		log.Printf("waiting for the Lease: %v", err)
		time.Sleep(retryPeriod)
	}
	go work(ctx)
	for renewed := time.Now(); time.Since(renewed) < renewDeadline; {
		time.Sleep(retryPeriod)
		if hold(ctx, leases, identity) == nil {
			renewed = time.Now()
		}
	}
	return errors.New("lost the Lease")
}

// hold takes the Lease, or renews it.
func hold(ctx context.Context, leases coordinationv1client.LeaseInterface, identity string) error {
	ctx, cancel := context.WithTimeout(ctx, retryPeriod)
	defer cancel()
	held := coordinationv1.LeaseSpec{
		HolderIdentity:       &identity,
		LeaseDurationSeconds: ptr.To(int32(leaseDuration.Seconds())),
		RenewTime:            ptr.To(metav1.NowMicro()),
	}
	lease, err := leases.Get(ctx, leaseName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: leaseName}, Spec: held}, metav1.CreateOptions{})
		return err
	}
	if err != nil {
		return err
	}
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	hasExpired := time.Since(ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time) > leaseDuration
	if holder != "" && holder != identity && !hasExpired {
		return errLeaseTaken
	}
	lease.Spec = held
	_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	return err
}
