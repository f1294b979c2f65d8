package census

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

type storage struct{ phase, provisioner string }

var (
	claimView = framework.NewView(func(c *corev1.PersistentVolumeClaim) storage {
		return storage{phase: string(c.Status.Phase)}
	}, "status.phase")
	volumeView = framework.NewView(func(v *corev1.PersistentVolume) storage {
		return storage{string(v.Status.Phase), v.Annotations["pv.kubernetes.io/provisioned-by"]}
	}, "metadata.annotations", "status.phase")
)

// CountClaims keeps a census of the claims that are Bound.
func (c *Census) CountClaims(sources *fold.Sources, query framework.Query) {
	query.APIVersion, query.Kind = "v1", "PersistentVolumeClaim"
	Watch(c, sources, claimView, query, storageOf(""))
}

// CountVolumes keeps a census of a provisioner's volumes that are Available or Bound.
func (c *Census) CountVolumes(sources *fold.Sources, query framework.Query, provisioner string) {
	Watch(c, sources, volumeView, query, storageOf(provisioner))
}

func storageOf(provisioner string) Classifier[storage] {
	return func(object *framework.Object[storage]) (Standing, string) {
		switch phase := cmp.Or(object.Value.phase, "Pending"); {
		case provisioner != "" && object.Value.provisioner != provisioner:
			return Uncounted, ""
		case phase == "Available" || phase == "Bound":
			return Wanted, ""
		case phase == "Pending":
			return Pending, phase
		default:
			return Broken, phase
		}
	}
}
