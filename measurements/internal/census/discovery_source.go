package census

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/fold"
)

// discovered has no Kind while the resource is not served.
type discovered struct{ Kind, NoAnswer string }

// discover looks for a resource's kind. Discovery cannot be watched. Only a refusal is an error, as all else may mend.
func discover(config *rest.Config, resource schema.GroupVersionResource) (fold.Probe[discovered], error) {
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return fold.Probe[discovered]{}, err
	}
	client, err := discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	root := "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	read := func(ctx context.Context) (found discovered, _ error) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		var list metav1.APIResourceList
		switch err := client.RESTClient().Get().AbsPath(root, resource.Group, resource.Version).Do(ctx).Into(&list); {
		case err == nil:
			for _, served := range list.APIResources {
				if served.Name == resource.Resource {
					found.Kind = served.Kind
				}
			}
		case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
			return found, err
		case !apierrors.IsNotFound(err):
			found.NoAnswer = err.Error()
		}
		return found, nil
	}
	return fold.Probe[discovered]{Read: read, Period: time.Second / 4, Cumulative: true, Close: httpClient.CloseIdleConnections}, err
}
