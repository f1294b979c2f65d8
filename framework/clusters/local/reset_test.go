//go:build unix

package local_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/kube"
)

const (
	configMapsPath  = "/api/v1/namespaces/default/configmaps"
	definitionsPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	geesePath       = "/apis/example.com/v1/namespaces/default/geese"
	geeseDefinition = `{metadata: {name: geese.example.com}, spec: {group: example.com, scope: Namespaced, names: {plural: geese, kind: Goose},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
)

// jsonAPI writes YAML to an API server, and reads its objects.
type jsonAPI struct {
	*testing.T
	client *kube.Client
}

func newJSONAPI(t *testing.T, cluster clusters.Cluster) jsonAPI {
	client := must(kube.New(cluster.Config(), kube.Options{}))(t)
	t.Cleanup(client.Close)
	return jsonAPI{t, client}
}

func (a jsonAPI) try(method, path, manifest string) (*unstructured.Unstructured, error) {
	request := kube.Request{Method: method, Path: path, Accept: kube.JSON, ContentType: kube.JSON}
	if manifest != "" {
		request.Body = must(yaml.YAMLToJSON([]byte(manifest)))(a.T)
	}
	if method == http.MethodPatch {
		request.ContentType = "application/merge-patch+json"
	}
	reply, err := a.client.Once(a.Context(), request)
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	return object, json.Unmarshal(reply.Body, &object.Object)
}

func (a jsonAPI) send(method, path, manifest string) *unstructured.Unstructured {
	a.Helper()
	return must(a.try(method, path, manifest))(a.T)
}

// everything lists the objects of every kind that a reset covers, as the API server shows them.
func (a jsonAPI) everything() map[string]any {
	all := map[string]any{}
	for _, kind := range must(a.client.Discovery().All(a.Context()))(a.T) {
		if !kind.Allows("watch") || kind.Kind == "Event" {
			continue
		}
		items, _ := a.send(http.MethodGet, kind.Path("", ""), "").Object["items"].([]any)
		for _, item := range items {
			object := unstructured.Unstructured{Object: item.(map[string]any)}
			object.SetResourceVersion("")
			if kind.Kind != "Lease" || !strings.HasPrefix(object.GetNamespace(), "kube-") || object.GetName() == "operator" {
				all[kind.Path(object.GetNamespace(), object.GetName())] = object.Object
			}
		}
	}
	return all
}

func TestChangesAreReadWholeAndInOrder(t *testing.T) {
	t.Parallel()
	g, ctx, cluster := NewWithT(t), t.Context(), testcluster.Shared(t)
	reader, api, namespace := cluster.(clusters.ChangeReader), newJSONAPI(t, cluster), testcluster.Namespace(t, cluster)
	services, pods := "/api/v1/namespaces/"+namespace+"/services", "/api/v1/namespaces/"+namespace+"/pods"
	before := must(reader.Revision(ctx))(t)
	api.send(http.MethodPost, services, `{metadata: {name: web}, spec: {type: ExternalName, externalName: example.com}}`)
	service := api.send(http.MethodPatch, services+"/web", `{metadata: {labels: {step: second}}}`)
	api.send(http.MethodPatch, services+"/web", `{metadata: {labels: {step: second}}}`)
	// hostnameOverride is newer than the oldest supported client-go.
	pod := api.send(http.MethodPost, pods, `{metadata: {name: web},
  spec: {hostnameOverride: other, schedulerName: none, containers: [{name: a, image: a}]}}`)
	between := must(reader.Revision(ctx))(t)
	api.send(http.MethodDelete, services+"/web", "")
	api.send(http.MethodDelete, pods+"/web", "")

	changes, upTo, err := reader.Changes(ctx, before)
	g.Expect(err).NotTo(HaveOccurred())
	var ofService []string
	refs := map[string]clusters.ObjectRef{}
	for _, change := range changes {
		if change.Namespace != namespace || change.Name != "web" {
			continue
		}
		refs[change.Kind] = change.ObjectRef
		if change.Kind == "Service" {
			ofService = append(ofService, fmt.Sprint(change.Type, " ", change.Meta.Labels["step"]))
		}
	}
	g.Expect(ofService).To(Equal([]string{"created ", "updated second", "deleted second"}))

	both := []clusters.ObjectRef{refs["Service"], refs["Pod"]}
	g.Expect(reader.ReadObjects(ctx, both, before)).To(BeEmpty())
	g.Expect(reader.ReadObjects(ctx, both, upTo)).To(BeEmpty())
	objects := must(reader.ReadObjects(ctx, both, between))(t)
	for _, served := range []*unstructured.Unstructured{service, pod} {
		served.SetResourceVersion("")
		g.Expect([]byte(objects[refs[served.GetKind()]])).To(MatchJSON(must(json.Marshal(served.Object))(t)))
	}
}

func TestManyCanReadChangesAtOnce(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), testcluster.Shared(t)
	reader := cluster.(clusters.ChangeReader)
	before := must(reader.Revision(ctx))(t)
	testcluster.Namespace(t, cluster)
	var readers errgroup.Group
	for i := range 200 {
		readers.Go(func() error {
			time.Sleep(time.Duration(i) * time.Millisecond) // so that one call begins while another's connection is being made
			_, _, err := reader.Changes(ctx, before)
			return err
		})
	}
	NewWithT(t).Expect(readers.Wait()).To(Succeed())
}

func TestReset(t *testing.T) {
	t.Parallel()
	g, ctx, cluster := NewWithT(t), t.Context(), testcluster.New(t, clusters.Spec{Nodes: 1})
	resetter, api := cluster.(clusters.Resetter), newJSONAPI(t, cluster)
	owner := makeWhatIsChanged(api)
	leader := func() any {
		const lease = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager"
		return api.send(http.MethodGet, lease, "").Object["spec"].(map[string]any)["holderIdentity"]
	}
	unaware := leader()
	must(resetter.Mark(ctx))(t)
	marked, aware := api.everything(), leader()
	g.Expect(aware).NotTo(Equal(unaware), "only a new controller manager knows a new kind at once")

	// The second round takes the same names, address and port, so it fails if the control plane remembers the first.
	for range 2 {
		changeAllSorts(api)
		revision := must(resetter.Reset(ctx))(t)
		g.Expect(api.everything()).To(BeComparableTo(marked))
		changes, _, err := resetter.Changes(ctx, revision)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(changes).NotTo(ContainElement(HaveField("Kind", Not(Equal("Event")))))
	}

	g.Expect(resetter.LearnKinds(ctx)).To(Succeed())
	g.Expect(leader()).To(Equal(aware))
	api.send(http.MethodPatch, definitionsPath+"/geese.example.com", `{spec: {names: {shortNames: [gs]}}}`)
	g.Expect(resetter.LearnKinds(ctx)).To(Succeed())
	g.Expect(leader()).NotTo(Equal(aware))

	api.send(http.MethodPost, configMapsPath, ownedBy(owner))
	api.send(http.MethodDelete, configMapsPath+"/changed", "")
	g.Expect(resetter.Reset(ctx)).Error().To(MatchError("ConfigMap default/changed was deleted, and owned other objects"))
	g.Expect(cluster.(clusters.NodeStopper).StopNodes(ctx, []string{"node-0"})).To(Succeed())
	g.Expect(resetter.Reset(ctx)).Error().To(MatchError("a component or a node was stopped"))
}

func ownedBy(owner *unstructured.Unstructured) string {
	const manifest = `{metadata: {name: owned, ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %q}]}}`
	return fmt.Sprintf(manifest, owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID())
}

// makeWhatIsChanged makes what changeAllSorts needs, and returns the ConfigMap that it changes.
func makeWhatIsChanged(api jsonAPI) *unstructured.Unstructured {
	api.send(http.MethodPost, definitionsPath, geeseDefinition)
	testcluster.Eventually(api.T, func() error {
		_, err := api.try(http.MethodGet, geesePath, "")
		return err
	})
	api.send(http.MethodPost, configMapsPath, `{metadata: {name: deleted}}`)
	return api.send(http.MethodPost, configMapsPath, `{metadata: {name: changed}, data: {a: b}}`)
}

// changeAllSorts leaves controllers at work, and objects that no request could delete.
func changeAllSorts(api jsonAPI) {
	const template = `template: {metadata: {labels: {app: web}}, spec: {restartPolicy: %s, containers: [{name: a, image: a}]}}`
	api.send(http.MethodDelete, configMapsPath+"/deleted", "")
	api.send(http.MethodPatch, configMapsPath+"/changed", `{data: {a: c}}`)
	api.send(http.MethodPatch, "/api/v1/nodes/node-0", `{metadata: {labels: {touched: "yes"}}}`)
	api.send(http.MethodPost, definitionsPath, strings.ReplaceAll(geeseDefinition, "example.com", "example.org"))
	api.send(http.MethodPost, "/api/v1/namespaces", `{metadata: {name: more}}`)
	api.send(http.MethodPost, "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", `{metadata: {name: operator}}`)
	api.send(http.MethodPost, geesePath, `{apiVersion: example.com/v1, kind: Goose, metadata: {name: stuck, finalizers: [example.com/never]}}`)
	api.send(http.MethodPost, "/api/v1/namespaces/default/services",
		`{metadata: {name: web}, spec: {type: NodePort, clusterIP: 10.96.0.50, selector: {app: web}, ports: [{port: 80, nodePort: 30080}]}}`)
	api.send(http.MethodPost, "/apis/batch/v1/namespaces/default/jobs", fmt.Sprintf(`{metadata: {name: job}, spec: {`+template+`}}`, "Never"))
	const deployments = "/apis/apps/v1/namespaces/default/deployments"
	api.send(http.MethodPost, deployments,
		fmt.Sprintf(`{metadata: {name: web}, spec: {replicas: 3, selector: {matchLabels: {app: web}}, `+template+`}}`, "Always"))

	goose := api.send(http.MethodPost, geesePath, `{apiVersion: example.com/v1, kind: Goose, metadata: {name: owner}}`)
	api.send(http.MethodPost, configMapsPath, ownedBy(goose))
	api.send(http.MethodDelete, geesePath+"/owner", "")
	testcluster.Eventually(api.T, func() error {
		status, _ := api.send(http.MethodGet, deployments+"/web", "").Object["status"].(map[string]any)
		if _, err := api.try(http.MethodGet, configMapsPath+"/owned", ""); err == nil || status["readyReplicas"] != 3.0 {
			return errors.New("the controllers have not done their work")
		}
		return nil
	})
	api.send(http.MethodPatch, deployments+"/web", `{spec: {replicas: 10}}`)
}
