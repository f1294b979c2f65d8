package endpoints

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

const requeueAnnotation = "plimsoll.dev/requeued"

// requeue changes one annotation of the tenant's object, which wakes whatever watches it.
func requeue(ctx context.Context, f Finding) error {
	f.TenantConfig.WarningHandlerWithContext = rest.NoWarnings{} // every call warns that Endpoints are deprecated
	client, err := typedcorev1.NewForConfig(f.TenantConfig)
	if err != nil {
		return err
	}
	// With the UID in it, the patch cannot touch another object that has taken the name since.
	now := time.Now().UTC().Format(time.RFC3339Nano)
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%q}}}`, f.uid, requeueAnnotation, now)
	_, err = client.Endpoints(f.Namespace).Patch(ctx, f.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
