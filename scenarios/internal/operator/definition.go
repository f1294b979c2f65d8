package operator

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// definition is the part of a CustomResourceDefinition that a scenario depends on.
type definition struct {
	Spec struct {
		Group, Scope string
		Names        struct{ Kind, Plural string }
		Versions     []version
		Conversion   struct{ Webhook webhook }
	}
}

type version struct {
	Name                     string
	Served, Storage          bool
	Schema                   struct{ OpenAPIV3Schema fieldSchema }
	AdditionalPrinterColumns []struct{}
	Subresources             struct{ Status *struct{} }
}

type fieldSchema struct {
	Type       string
	Default    any
	Required   []string
	Properties map[string]fieldSchema
}

// accepts reports whether a value has all the fields that the schema requires of it and of the maps in it.
func (s fieldSchema) accepts(value map[string]any) bool {
	for _, name := range s.Required {
		if value[name] == nil && s.Properties[name].Default == nil {
			return false
		}
	}
	for name, field := range value {
		if nested, isMap := field.(map[string]any); isMap && !s.Properties[name].accepts(nested) {
			return false
		}
	}
	return true
}

func (d *definition) isNamespaced() bool { return d.Spec.Scope != "Cluster" }

// served returns nil unless the definition serves that version.
func (d *definition) served(name string) *version {
	for i, v := range d.Spec.Versions {
		if v.Name == name && v.Served {
			return &d.Spec.Versions[i]
		}
	}
	return nil
}

// definitionOf returns nil unless an object is of one of the operator's own kinds.
func (s *shipped) definitionOf(object *source.Object) *definition {
	for _, d := range s.definitions {
		if d.Spec.Names.Kind == object.Kind && d.Spec.Group == object.GroupVersionKind().Group {
			return d
		}
	}
	return nil
}

// bindingsOf returns the bindings that name a workload's ServiceAccount.
func (s *shipped) bindingsOf(w *workload) (found []rbacv1.RoleBinding) {
	for _, binding := range s.bindings {
		isAccount := func(subject rbacv1.Subject) bool {
			return subject.Kind == rbacv1.ServiceAccountKind && subject.Name == w.account()
		}
		if slices.ContainsFunc(binding.Subjects, isAccount) {
			found = append(found, binding)
		}
	}
	return found
}

// grants returns the bindings that give a workload any right to a resource.
func (s *shipped) grants(w *workload, group, resource string) []rbacv1.RoleBinding {
	names := func(list []string, name string) bool {
		return slices.Contains(list, name) || slices.Contains(list, "*")
	}
	covers := func(rule rbacv1.PolicyRule) bool {
		return names(rule.APIGroups, group) && names(rule.Resources, resource)
	}
	return slices.DeleteFunc(s.bindingsOf(w), func(binding rbacv1.RoleBinding) bool {
		return !slices.ContainsFunc(s.roles, func(role rbacv1.ClusterRole) bool {
			return role.Kind == binding.RoleRef.Kind && role.Name == binding.RoleRef.Name && slices.ContainsFunc(role.Rules, covers)
		})
	})
}

// onlyNamespaceOf returns a namespace in which a workload has rights to a kind, if it does not have them in all.
func (s *shipped) onlyNamespaceOf(w *workload, d *definition) string {
	grants := s.grants(w, d.Spec.Group, d.Spec.Names.Plural)
	if len(grants) == 0 || slices.ContainsFunc(grants, func(b rbacv1.RoleBinding) bool { return b.Kind == "ClusterRoleBinding" }) {
		return ""
	}
	return s.namespaceOr(grants[0].Namespace)
}
