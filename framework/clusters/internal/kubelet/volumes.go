package kubelet

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	storagev1client "k8s.io/client-go/kubernetes/typed/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/internal/kube"
)

const (
	// Provisioner is the provisioner of storage classes whose claims are given simulated volumes.
	Provisioner = "plimsoll.dev/simulated"

	wantedProvisioner = "volume.kubernetes.io/storage-provisioner"
	provisionedBy     = "pv.kubernetes.io/provisioned-by"
)

// volumes makes a volume for each claim that asks for one, and grows and reclaims it. The controller manager does the binding.
type volumes struct {
	core    corev1client.CoreV1Interface
	classes storagev1client.StorageClassInterface
}

// serveVolumes works in the background until ctx ends.
func serveVolumes(ctx context.Context, client *kube.Client) error {
	core, err := kube.Typed(client, corev1client.NewForConfigAndClient)
	if err != nil {
		return err
	}
	storage, err := kube.Typed(client, storagev1client.NewForConfigAndClient)
	if err != nil {
		return err
	}
	v := volumes{core: core, classes: storage.StorageClasses()}
	go handleEach(ctx, client, "/api/v1/persistentvolumeclaims", needsWork, v.serveClaim)
	go handleEach(ctx, client, "/api/v1/persistentvolumes", isReclaimable, v.reclaim)
	return nil
}

// handleEach calls handle for each object of a resource that is due.
func handleEach[T any, P apiObject[T]](ctx context.Context, client *kube.Client, path string,
	due func(P) bool, handle func(context.Context, types.NamespacedName) error,
) {
	keys := newQueue[types.NamespacedName]()
	keys.work(ctx, volumeWorkers, handle)
	w := watcher[T, P]{client: client, path: path, put: func(object P, _ []byte) {
		if due(object) {
			keys.Add(keyOf(object))
		}
	}}
	w.start(ctx)
}

func needsWork(claim *corev1.PersistentVolumeClaim) bool {
	return needsVolume(claim) || needsToGrow(claim)
}

// needsToGrow does not look at the class, as the API server refuses a larger request unless the class allows it.
func needsToGrow(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Annotations[wantedProvisioner] == Provisioner && claim.Status.Phase == corev1.ClaimBound &&
		claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0
}

func needsVolume(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Annotations[wantedProvisioner] == Provisioner && claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil
}

func isReclaimable(volume *corev1.PersistentVolume) bool {
	return volume.Annotations[provisionedBy] == Provisioner && volume.Status.Phase == corev1.VolumeReleased &&
		volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete && volume.DeletionTimestamp == nil
}

func (v volumes) serveClaim(ctx context.Context, key types.NamespacedName) error {
	claim, err := v.core.PersistentVolumeClaims(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	switch {
	case err != nil:
		return ignoreOutdated(err)
	case needsVolume(claim):
		return v.provision(ctx, claim)
	case needsToGrow(claim):
		return v.grow(ctx, claim)
	}
	return nil
}

// grow enlarges the volume and then the claim, as a driver does that needs no help from a node.
func (v volumes) grow(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	size := claim.Spec.Resources.Requests.Storage()
	patch := fmt.Appendf(nil, `{"spec":{"capacity":{"storage":%q}}}`, size)
	_, err := v.core.PersistentVolumes().Patch(ctx, claim.Spec.VolumeName, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return ignoreOutdated(err)
	}
	claim.Status.Capacity = corev1.ResourceList{corev1.ResourceStorage: *size}
	_, err = v.core.PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	return ignoreOutdated(err)
}

func (v volumes) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	className, ok := claim.Annotations[corev1.BetaStorageClassAnnotation] // it comes before the field
	if !ok {
		className = ptr.Deref(claim.Spec.StorageClassName, "")
	}
	class, err := v.classes.Get(ctx, className, metav1.GetOptions{})
	if err != nil {
		return err
	}
	_, err = v.core.PersistentVolumes().Create(ctx, volumeFor(claim, class), metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func volumeFor(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pvc-" + string(claim.UID), Annotations: map[string]string{provisionedBy: Provisioner}},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete),
			MountOptions:                  class.MountOptions,
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				HostPath: &corev1.HostPathVolumeSource{Path: "/simulated/" + string(claim.UID)},
			},
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
			},
		},
	}
}

func (v volumes) reclaim(ctx context.Context, key types.NamespacedName) error {
	volume, err := v.core.PersistentVolumes().Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil || !isReclaimable(volume) {
		return ignoreOutdated(err)
	}
	unchanged := metav1.Preconditions{UID: &volume.UID, ResourceVersion: &volume.ResourceVersion}
	return ignoreOutdated(v.core.PersistentVolumes().Delete(ctx, key.Name, metav1.DeleteOptions{Preconditions: &unchanged}))
}
