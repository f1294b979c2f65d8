package ownership

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// provisionedBy is the annotation of a volume that was made for a claim.
const provisionedBy = "pv.kubernetes.io/provisioned-by"

func volumeKind() *objects.Resource {
	return &objects.Resource{APIVersion: "v1", Kind: "PersistentVolume", Plural: "persistentvolumes"}
}

// volumes finds the volume that would go with a claim.
type volumes struct {
	checker *Checker
	// names is nil until the volumes have been listed.
	names sets.Set[string]
}

// check returns a [ForeignError] if deleting a claim would delete or wipe a volume that was not made for the run.
func (v *volumes) check(ctx context.Context, claim Object) error {
	if err := v.listOnce(ctx); err != nil {
		return err
	}
	// A provisioner names a volume after its claim, so that most claims need no further request.
	if v.names.Len() == 0 || v.names.Has("pvc-"+string(claim.UID)) {
		return nil
	}
	volume, err := v.boundTo(ctx, claim)
	if volume == nil {
		return unlessInvisible(err)
	}
	object := Object{volumeKind(), &volume.ObjectMeta}
	retained := volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
	madeForClaim := volume.Annotations[provisionedBy] != "" && !object.olderThan(claim) && !createdByHand(object.Meta)
	if retained || madeForClaim || v.checker.client.Owns(object.Kind, object.Meta) {
		return nil
	}
	return &ForeignError{object}
}

func (v *volumes) listOnce(ctx context.Context) error {
	if v.names != nil {
		return nil
	}
	all, err := v.checker.list(ctx, volumeKind(), "", objects.Selector{})
	if unlessInvisible(err) != nil {
		return err
	}
	v.names = sets.New[string]()
	for _, volume := range all {
		v.names.Insert(volume.Name)
	}
	return nil
}

// boundTo returns nil for a claim that has no volume.
func (v *volumes) boundTo(ctx context.Context, claim Object) (*corev1.PersistentVolume, error) {
	var whole corev1.PersistentVolumeClaim
	err := v.checker.client.Read(ctx, claim.Kind, claim.Namespace, claim.Name, &whole)
	if err != nil || whole.Spec.VolumeName == "" {
		return nil, err
	}
	var volume corev1.PersistentVolume
	if err := v.checker.client.Read(ctx, volumeKind(), "", whole.Spec.VolumeName, &volume); err != nil {
		return nil, err
	}
	// A volume that is still free may be bound at any moment.
	if bound := volume.Spec.ClaimRef; bound != nil && bound.UID != claim.UID {
		return nil, nil
	}
	return &volume, nil
}
