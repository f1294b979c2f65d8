package testobjects

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/hack/testcluster"
)

// Object is a built-in or an unstructured object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Client writes objects of any kind with a regular plural, and fails the test if it cannot.
type Client struct {
	t       testing.TB
	dynamic dynamic.Interface
}

// NewClient returns a client with no rate limit.
func NewClient(t testing.TB, config *rest.Config) *Client {
	config = rest.CopyConfig(config)
	config.QPS = -1
	return &Client{t: t, dynamic: dynamic.NewForConfigOrDie(config)}
}

func (c *Client) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Resource returns the client for an object's kind and namespace, and fills the kind in.
func (c *Client) Resource(object Object) dynamic.ResourceInterface {
	c.t.Helper()
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	c.check(err)
	object.GetObjectKind().SetGroupVersionKind(kinds[0])
	resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
	return c.dynamic.Resource(resource).Namespace(object.GetNamespace())
}

// Create creates objects, and sets the UID of each.
func (c *Client) Create(objects ...Object) {
	c.t.Helper()
	for _, object := range objects {
		resource := c.Resource(object)
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		c.check(err)
		created, err := resource.Create(c.t.Context(), &unstructured.Unstructured{Object: fields}, metav1.CreateOptions{})
		c.check(err)
		object.SetUID(created.GetUID())
	}
}

// Patch applies a merge patch, written as YAML, to an object or a subresource of it.
func (c *Client) Patch(object Object, patch string, subresource ...string) {
	c.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(patch))
	c.check(err)
	_, err = c.Resource(object).Patch(c.t.Context(), object.GetName(), types.MergePatchType, data, metav1.PatchOptions{}, subresource...)
	c.check(err)
}

// Delete deletes an object, and what it owns in the background.
func (c *Client) Delete(object Object) {
	c.t.Helper()
	options := metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)}
	c.check(c.Resource(object).Delete(c.t.Context(), object.GetName(), options))
}

// List returns the objects of the same kind and namespace as like.
func (c *Client) List(like Object, labelSelector string) []unstructured.Unstructured {
	c.t.Helper()
	list, err := c.Resource(like).List(c.t.Context(), metav1.ListOptions{LabelSelector: labelSelector})
	c.check(err)
	return list.Items
}

// Define installs a custom kind of version v1, with a status subresource and a scale subresource over spec.size.
func (c *Client) Define(group, kind string) {
	c.t.Helper()
	c.DefineWithSchema(group, kind, "{type: object, x-kubernetes-preserve-unknown-fields: true}")
}

// DefineWithSchema is [Client.Define] for a kind with that OpenAPI schema, written as YAML.
func (c *Client) DefineWithSchema(group, kind, schema string) {
	c.t.Helper()
	schemaJSON, err := yaml.YAMLToJSON([]byte(schema))
	c.check(err)
	values := strings.NewReplacer("GROUP", group, "KIND", kind, "PLURAL", strings.ToLower(kind)+"s", "SCHEMA", string(schemaJSON))
	crd := &unstructured.Unstructured{}
	c.check(yaml.Unmarshal([]byte(values.Replace(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: PLURAL.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: KIND, plural: PLURAL}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: SCHEMA}
    subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}
`)), crd))
	c.Create(crd)
	testcluster.Eventually(c.t, func() error {
		_, err := c.Resource(Custom(group, kind, "default", "any", 0)).List(c.t.Context(), metav1.ListOptions{})
		return err
	})
}

// Custom returns an object of a kind that [Client.Define] installs.
func Custom(group, kind, namespace, name string, size int64) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": group + "/v1", "kind": kind,
		"metadata": map[string]any{"namespace": namespace, "name": name},
		"spec":     map[string]any{"size": size},
	}}
}
