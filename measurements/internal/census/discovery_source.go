package census

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/kube"
)

const (
	discoveryPeriod  = 250 * time.Millisecond
	discoveryTimeout = 10 * time.Second
)

// discovered is one look for a resource's kind. Kind is empty while the resource is not served.
// NoAnswer is the error of a look that failed.
type discovered struct{ Kind, NoAnswer string }

// discover polls for a resource's kind, as discovery cannot be watched.
// Only a lack of rights is an error. Any other failure may be over at the next poll.
func discover(config *rest.Config, resource schema.GroupVersionResource) (fold.Probe[discovered], error) {
	client, err := kube.New(config, kube.Options{})
	if err != nil {
		return fold.Probe[discovered]{}, err
	}
	discovery := client.Discovery().Through(client.Once)
	read := func(ctx context.Context) (discovered, error) {
		ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
		defer cancel()
		served, err := discovery.FindPlural(ctx, resource.GroupVersion().String(), resource.Resource)
		switch {
		case err == nil:
			return discovered{Kind: served.Kind}, nil
		case errors.Is(err, kube.ErrNotServed):
			return discovered{}, nil
		case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
			return discovered{}, err
		}
		return discovered{NoAnswer: err.Error()}, nil
	}
	return fold.Probe[discovered]{Read: read, Period: discoveryPeriod, Cumulative: true, Close: client.Close}, nil
}
