//go:build unix

package local_test

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/kube"
)

// Each kind is kept in etcd under another rule. A rule that is wrong would make the change log miss every change.
func TestTheChangeLogShowsAnObjectThatCameAndWent(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	changeLog := cluster.(hub.ChangeLog)
	client := must(kube.New(cluster.Config(), kube.Options{}))(t)
	t.Cleanup(client.Close)
	namespace := testcluster.Namespace(t, cluster)
	send := func(t *testing.T, method, path, body string) (version uint64) {
		request := kube.Request{Method: method, Path: path, Accept: kube.JSON, ContentType: kube.JSON, Body: []byte(body)}
		if method == http.MethodPatch {
			request.ContentType = "application/merge-patch+json"
		}
		var object metav1.PartialObjectMetadata
		NewWithT(t).Expect(kube.Decode(must(client.Do(t.Context(), request))(t).Body, &object)).To(Succeed())
		version, _ = strconv.ParseUint(object.ResourceVersion, 10, 64) // the reply to a delete may have none
		return version
	}
	definitions := &kube.Resource{APIVersion: "apiextensions.k8s.io/v1", Plural: "customresourcedefinitions"}
	definitionVersion := send(t, http.MethodPost, definitions.Path("", ""), `{"metadata": {"name": "nodes.changes.example.com"},
		"spec": {"group": "changes.example.com", "scope": "Namespaced", "names": {"plural": "nodes", "kind": "Node"},
		"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]}}`)
	nodes := &kube.Resource{APIVersion: "v1", Plural: "nodes"}
	for resource, version := range map[*kube.Resource]uint64{
		definitions: definitionVersion,
		nodes:       send(t, http.MethodGet, nodes.Path("", "node-0"), ""),
	} {
		NewWithT(t).Expect(changeLog.Changed(t.Context(), resource, namespace, version-1, version)).NotTo(BeEmpty(), resource.Plural)
	}

	for _, c := range []struct{ apiVersion, kind, plural, spec string }{
		{"v1", "ConfigMap", "configmaps", `{}`},
		{"v1", "Service", "services", `{"clusterIP": "None"}`},
		{"v1", "Endpoints", "endpoints", `{}`},
		{"v1", "ReplicationController", "replicationcontrollers",
			`{"replicas": 0, "template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}}}`},
		{"networking.k8s.io/v1", "Ingress", "ingresses", `{"defaultBackend": {"service": {"name": "a", "port": {"number": 80}}}}`},
		{"coordination.k8s.io/v1", "Lease", "leases", `{}`},
		{"changes.example.com/v1", "Node", "nodes", `{}`},
	} {
		t.Run(c.plural, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			resource := &kube.Resource{APIVersion: c.apiVersion, Plural: c.plural, Namespaced: true}
			collection := resource.Path(namespace, "")
			testcluster.Eventually(t, func() error {
				_, err := client.Once(t.Context(), kube.Request{Method: http.MethodGet, Path: collection, Accept: kube.JSON})
				return err
			})
			before := send(t, http.MethodGet, collection, "")
			const manifest = `{"apiVersion": %q, "kind": %q, "metadata": {"name": %q, "labels": {"step": "first"}}, "spec": %s}`
			send(t, http.MethodPost, collection, fmt.Sprintf(manifest, c.apiVersion, c.kind, c.plural, c.spec))
			send(t, http.MethodPatch, resource.Path(namespace, c.plural), `{"metadata": {"labels": {"step": "second"}}}`)
			send(t, http.MethodDelete, resource.Path(namespace, c.plural), `{"propagationPolicy": "Background"}`)
			after := send(t, http.MethodGet, collection, "")

			changedIn := func(namespace string) (names []string) {
				for _, stored := range must(changeLog.Changed(t.Context(), resource, namespace, before, after))(t) {
					var object metav1.PartialObjectMetadata
					g.Expect(kube.Decode(stored, &object)).To(Succeed())
					names = append(names, object.Name+" "+object.Labels["step"])
				}
				return names
			}
			first, second := c.plural+" first", c.plural+" second"
			g.Expect(changedIn(namespace)).To(ContainElements(first, first, second, second)) // created, changed from and to, deleted
			g.Expect(changedIn("")).To(ContainElement(first))
			g.Expect(changedIn(namespace[:len(namespace)-1])).To(BeEmpty())
		})
	}
}
