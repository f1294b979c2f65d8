package operator

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/internal/newer"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// shipped is an operator's manifests, sorted by what they mean for a scenario.
type shipped struct {
	bundles []bundle
	// home is the namespace of the manager, and of the objects that name none.
	home string

	definitions []*definition
	workloads   []*workload
	services    []corev1.Service
	stores      []*store
	roles       []rbacv1.ClusterRole
	bindings    []rbacv1.RoleBinding
	// webhooks are the Services that admission and conversion webhooks name.
	webhooks    []admissionv1.ServiceReference
	apiServices []apiService
	// issued are the names of the Secrets that cert-manager would make.
	issued []string
	// redactor knows the values of the Secrets.
	redactor *redact.Redactor
}

// bundle is the objects at one path.
type bundle struct {
	path    string
	objects []*source.Object
}

// store is a ConfigMap or a Secret. A Secret's values are left empty, so that nothing can copy them.
type store struct {
	kind, namespace, name string
	// texts has the keys whose values may be copied, and opaque the others.
	texts  map[string]string
	opaque []string
}

func (s *store) keys() []string {
	return slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(s.opaque), maps.Keys(s.texts))))
}

type apiService struct {
	Spec struct {
		Group   string
		Service *admissionv1.ServiceReference
	}
}

// readManifests reads a path as the apply step of a strict scenario does.
func readManifests(path string) ([]*source.Object, error) {
	reader := source.NewReader(0)
	reader.Strict = true
	objects, err := reader.ReadManifests(path, nil)
	return objects, reader.Redactor.Error(err)
}

func readShipped(from []string, p *project) (*shipped, error) {
	paths := from
	if len(from) == 0 {
		path, err := p.defaultManifests()
		if err != nil {
			return nil, err
		}
		paths = []string{path}
	}
	s := &shipped{redactor: redact.New()}
	for _, path := range paths {
		if _, err := os.Stat(filepath.Join(path, "Chart.yaml")); err == nil {
			return nil, fmt.Errorf("%s is a Helm chart: pipe `helm template %[1]s --include-crds` into init, with --from -", path)
		}
		objects, err := readManifests(path)
		if err != nil {
			return nil, err
		}
		if len(objects) == 0 {
			return nil, fmt.Errorf("there are no objects in %s", path)
		}
		s.bundles = append(s.bundles, bundle{path, objects})
		for _, object := range objects {
			if err := s.add(object, path); err != nil {
				return nil, object.At.Wrap(err)
			}
		}
	}
	if len(from) > 0 && len(s.workloads) == 0 {
		return nil, fmt.Errorf("%s has no Deployment: add the manager's manifests with another --from", strings.Join(from, ", "))
	}
	return s, nil
}

// appendDecoded adds an object to a list of its type.
func appendDecoded[T any](list *[]T, object *source.Object) error {
	var value T
	err := json.Unmarshal(object.JSON(), &value)
	*list = append(*list, value)
	return err
}

func (s *shipped) add(object *source.Object, path string) error {
	s.redactor.Keep(object.Name)
	switch object.GroupVersionKind().GroupKind().String() {
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return s.addDefinition(object)
	case "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps":
		added := &workload{path: path}
		s.workloads = append(s.workloads, added)
		return json.Unmarshal(object.JSON(), added)
	case "Service":
		return appendDecoded(&s.services, object)
	case "ConfigMap", "Secret":
		return s.addStore(object)
	case "Role.rbac.authorization.k8s.io", "ClusterRole.rbac.authorization.k8s.io":
		return appendDecoded(&s.roles, object)
	case "RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io":
		return appendDecoded(&s.bindings, object)
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		var configuration struct{ Webhooks []webhook }
		err := json.Unmarshal(object.JSON(), &configuration)
		s.addWebhooks(configuration.Webhooks...)
		return err
	case "APIService.apiregistration.k8s.io":
		return appendDecoded(&s.apiServices, object)
	case "Certificate.cert-manager.io":
		var certificate struct{ Spec struct{ SecretName string } }
		err := json.Unmarshal(object.JSON(), &certificate)
		s.issued = append(s.issued, certificate.Spec.SecretName)
		s.redactor.Keep(certificate.Spec.SecretName)
		return err
	}
	return nil
}

// webhook leaves out caBundle, which is often a placeholder.
type webhook struct {
	ClientConfig struct{ Service *admissionv1.ServiceReference }
}

func (s *shipped) addWebhooks(webhooks ...webhook) {
	for _, w := range webhooks {
		if w.ClientConfig.Service != nil {
			s.webhooks = append(s.webhooks, *w.ClientConfig.Service)
		}
	}
}

func (s *shipped) addDefinition(object *source.Object) error {
	if object.APIVersion != "apiextensions.k8s.io/v1" {
		return errors.New("no cluster serves this version of CustomResourceDefinition any more: use apiextensions.k8s.io/v1")
	}
	err := appendDecoded(&s.definitions, object)
	s.addWebhooks(s.definitions[len(s.definitions)-1].Spec.Conversion.Webhook)
	return err
}

func (s *shipped) addStore(object *source.Object) error {
	added := &store{kind: object.Kind, namespace: object.Namespace, name: object.Name}
	s.stores = append(s.stores, added)
	if object.Kind == "ConfigMap" {
		var configMap corev1.ConfigMap
		err := json.Unmarshal(object.JSON(), &configMap)
		added.texts, added.opaque = configMap.Data, slices.Collect(maps.Keys(configMap.BinaryData))
		return err
	}
	var secret corev1.Secret
	err := json.Unmarshal(object.JSON(), &secret)
	values := map[string]string{}
	for key, value := range secret.Data {
		values[key] = string(value)
	}
	maps.Copy(values, secret.StringData)
	for key, value := range values {
		added.opaque = append(added.opaque, key)
		s.redactor.AddPrivate(key, value)
	}
	return err
}

// settleIn finds the home namespace. A rendered chart may give it only where a binding or a webhook refers to it.
func (s *shipped) settleIn(manager *workload) {
	s.home = manager.Namespace
	for _, binding := range s.bindings {
		for _, subject := range binding.Subjects {
			if subject.Kind == rbacv1.ServiceAccountKind && subject.Name == manager.account() {
				s.home = cmp.Or(s.home, subject.Namespace)
			}
		}
	}
	for _, service := range s.webhooks {
		s.home = cmp.Or(s.home, service.Namespace)
	}
	s.home = cmp.Or(s.home, metav1.NamespaceDefault)
}

func (s *shipped) namespaceOr(namespace string) string { return cmp.Or(namespace, s.home) }

// store returns nil if the manifests have no such ConfigMap or Secret.
func (s *shipped) store(kind string, name types.NamespacedName) *store {
	for _, candidate := range s.stores {
		if candidate.kind == kind && candidate.name == name.Name && s.namespaceOr(candidate.namespace) == name.Namespace {
			return candidate
		}
	}
	return nil
}

// has reports whether the manifests have an object.
func (s *shipped) has(kind, name string) bool {
	return slices.ContainsFunc(s.bundles, func(b bundle) bool {
		return slices.ContainsFunc(b.objects, func(o *source.Object) bool { return o.Kind == kind && o.Name == name })
	})
}

// missingNamespaces returns the namespaces, of the manifests' objects or among more, that neither they nor a cluster have.
func (s *shipped) missingNamespaces(more ...string) []string {
	used := append([]string{s.home}, more...)
	for _, b := range s.bundles {
		for _, object := range b.objects {
			if s.turnOf(object) != never {
				used = append(used, object.Namespace)
			}
		}
	}
	slices.Sort(used)
	builtIn := []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease}
	return slices.DeleteFunc(slices.Compact(used), func(name string) bool {
		return name == "" || slices.Contains(builtIn, name) || s.has("Namespace", name)
	})
}

// turn says when the scenario applies an object.
type turn int

const (
	beforeStart turn = iota
	// afterStart is for objects of the operator's own kinds, which its webhooks may have to admit.
	afterStart
	// never is for what needs a real pod, and for the kinds of add-ons that the cluster lacks.
	never
)

func (s *shipped) turnOf(object *source.Object) turn {
	group := object.GroupVersionKind().Group
	if s.definitionOf(object) != nil {
		return afterStart
	}
	if slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob", "Pod", "APIService"}, object.Kind) {
		return never
	}
	if group == "apiextensions.k8s.io" {
		return beforeStart
	}
	for known := range newer.Kinds() {
		if known.Group == group && known.Kind == object.Kind {
			return beforeStart
		}
	}
	return never
}

// kindsToSkip returns the skipKinds of an apply step that is to apply only the wanted objects, and whether there are any.
func kindsToSkip(objects []*source.Object, isWanted func(*source.Object) bool) (skipped []string, applies bool) {
	for _, object := range objects {
		if isWanted(object) {
			applies = true
		} else {
			skipped = append(skipped, object.Kind)
		}
	}
	slices.Sort(skipped)
	return slices.Compact(skipped), applies
}
