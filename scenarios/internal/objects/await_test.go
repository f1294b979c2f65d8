package objects

import (
	"net/http"
	"path"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// A watch that did not work would go unnoticed but for the count, as Await would then poll with lists.
func TestAwaitListsAgainOnlyIfItsWatchStalls(t *testing.T) {
	for name, wantLists := range map[string]int{"healthy": 1, "stalled": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, cluster := NewWithT(t), testcluster.Shared(t)
			namespace, proxy := testcluster.Namespace(t, cluster), faultproxy.New(t, cluster.Config())
			if name == "stalled" {
				proxy.StallAllWatches()
			}
			var lists atomic.Int64
			client, err := New(faultproxy.Before(proxy.Config(), func(request *http.Request) error {
				if path.Base(request.URL.Path) == "configmaps" && !request.URL.Query().Has("watch") {
					lists.Add(1)
				}
				return nil
			}), Options{})
			g.Expect(err).NotTo(HaveOccurred())
			defer client.Close()
			kind, err := client.Kinds().Find(t.Context(), "", "configmap")
			g.Expect(err).NotTo(HaveOccurred())

			direct := corev1client.NewForConfigOrDie(cluster.Config()).ConfigMaps(namespace)
			present, err := client.Await(t.Context(), kind, namespace, Selector{Name: "late"}, func(present Present) bool {
				if len(present) == 0 {
					late := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "late"}}
					g.Expect(direct.Create(t.Context(), late, metav1.CreateOptions{})).NotTo(BeNil())
				}
				return len(present) > 0
			})
			g.Expect(present, err).To(ConsistOf(HaveField("Name", "late")))
			g.Expect(lists.Load()).To(BeEquivalentTo(wantLists))
		})
	}
}
