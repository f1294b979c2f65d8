package kubelet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/internal/dra"
	"github.com/plimsoll/plimsoll/internal/kube"
)

// claimPeriod is the time between two looks at a claim that keeps a pod from starting.
const claimPeriod = time.Second

// consumer is an entry of a ResourceClaim's reservedFor.
type consumer struct {
	Resource string
	UID      types.UID
}

// awaitedClaim says which claim keeps a pod from starting, or returns "". A kubelet starts a pod only once each of its
// claims is reserved for it. The scheduler sees to that before it binds a pod, but a pod may name its node itself.
func (p *pods) awaitedClaim(ctx context.Context, pod *corev1.Pod) (why string, _ error) {
	if len(pod.Spec.ResourceClaims) == 0 || stageOf(pod) != starting {
		return "", nil
	}
	claims, err := p.client.Discovery().Find(ctx, dra.APIVersion, dra.Claims.Kind)
	if errors.Is(err, kube.ErrNotServed) {
		return "", nil // the claims of an older API are not checked
	}
	if err != nil {
		return "", err
	}
	for _, entry := range pod.Spec.ResourceClaims {
		name, known := claimName(pod, entry)
		if !known {
			return fmt.Sprintf("the ResourceClaim for %s has not been created", entry.Name), nil
		}
		if name == nil {
			continue
		}
		reserved, err := p.isReserved(ctx, claims.Path(pod.Namespace, *name), pod.UID)
		if err != nil {
			return "", err
		}
		if !reserved {
			return fmt.Sprintf("ResourceClaim %s is not allocated and reserved for the pod", *name), nil
		}
	}
	return "", nil
}

// claimName returns the ResourceClaim that an entry of a pod's spec stands for. A known name is nil if no claim is needed.
func claimName(pod *corev1.Pod, entry corev1.PodResourceClaim) (name *string, known bool) {
	if entry.ResourceClaimName != nil {
		return entry.ResourceClaimName, true
	}
	for _, made := range pod.Status.ResourceClaimStatuses {
		if made.Name == entry.Name {
			return made.ResourceClaimName, true
		}
	}
	return nil, false
}

// isReserved also takes a reservation for a group of pods, whose members the claim does not list.
func (p *pods) isReserved(ctx context.Context, claimPath string, pod types.UID) (bool, error) {
	reply, err := p.client.Once(ctx, kube.Request{Method: http.MethodGet, Path: claimPath, Accept: kube.JSON})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	var claim struct {
		Status struct{ ReservedFor []consumer }
	}
	err = json.Unmarshal(reply.Body, &claim)
	return slices.ContainsFunc(claim.Status.ReservedFor, func(c consumer) bool { return c.UID == pod || c.Resource == "podgroups" }), err
}
