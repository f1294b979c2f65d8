package apicalls

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/internal/kube"
)

const discoveryTimeout = 5 * time.Second

// servedResources returns the values that the label resource can have on a cluster, so that a misspelt
// one does not count as zero calls. It returns nil if the cluster does not answer.
func servedResources(ctx context.Context, config *rest.Config) []string {
	client, err := kube.New(config, kube.Options{})
	if err != nil {
		return nil
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	resources, _ := client.Discovery().Through(client.Once).All(ctx) // a group that is down must not hide the others
	if len(resources) == 0 {
		return nil
	}
	subresources := []string{
		"approval", "attach", "binding", "ephemeralcontainers", "eviction", "exec", "finalize",
		"log", "portforward", "proxy", "resize", "scale", "status", "token",
	}
	names := sets.New("discovery", "other") // the proxy's names for requests that are about no resource
	for _, resource := range resources {
		names.Insert(resource.Plural)
		for _, subresource := range subresources {
			if resource.HasSubresource(subresource) {
				names.Insert(resource.Plural + "/" + subresource)
			}
		}
	}
	return sets.List(names)
}
