package testobjects

import (
	"context"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
)

// HeldLeases are renewed until they are abandoned or the test ends.
type HeldLeases struct {
	mu   sync.Mutex
	held []*coordinationv1.Lease
}

// HoldLeases makes the leases server-0, server-1 and so on, labelled app=server, and renews them every period.
func (c *Client) HoldLeases(namespace string, count int, duration, period time.Duration) *HeldLeases {
	c.t.Helper()
	h := &HeldLeases{}
	for i := range count {
		name, now := fmt.Sprint("server-", i), metav1.NowMicro()
		lease := &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": "server"}},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity: &name, LeaseDurationSeconds: ptr.To(int32(duration.Seconds())), AcquireTime: &now, RenewTime: &now,
			},
		}
		c.Create(lease)
		h.held = append(h.held, lease)
	}
	leases := c.Resource(h.held[0])
	var renewer sync.WaitGroup
	c.t.Cleanup(renewer.Wait)
	renewer.Go(func() {
		wait.UntilWithContext(c.t.Context(), func(ctx context.Context) {
			h.mu.Lock()
			defer h.mu.Unlock()
			for _, lease := range h.held {
				patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, time.Now().UTC().Format(metav1.RFC3339Micro))
				_, _ = leases.Patch(ctx, lease.Name, types.MergePatchType, patch, metav1.PatchOptions{}) // the server may be stopped
			}
		}, period)
	})
	return h
}

// Abandon returns once the last n leases have had their last renewal.
func (h *HeldLeases) Abandon(n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.held = h.held[:len(h.held)-n]
}
