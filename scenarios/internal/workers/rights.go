package workers

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

const (
	// account is the name of the workers' ServiceAccount.
	account = "worker"
	// rightsPatience is how long the API server gets to learn of a new role.
	rightsPatience = 20 * time.Second
	// tokenLife bounds a load on another cluster. Deleting the account ends a token sooner.
	tokenLife  = 24 * time.Hour
	sideBySide = 16
)

func rbacKind(kind, plural string, namespaced bool) *objects.Resource {
	return &objects.Resource{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind, Plural: plural, Namespaced: namespaced}
}

var (
	roles, roleBindings               = rbacKind("Role", "roles", true), rbacKind("RoleBinding", "rolebindings", true)
	clusterRoles, clusterRoleBindings = rbacKind("ClusterRole", "clusterroles", false), rbacKind("ClusterRoleBinding", "clusterrolebindings", false)
	accessReviews                     = &objects.Resource{APIVersion: "authorization.k8s.io/v1", Kind: "SelfSubjectAccessReview", Plural: "selfsubjectaccessreviews"}
)

// grant gives the workers a role of that name in each namespace that needs one.
func (k *kit) grant(ctx context.Context, runID, name string, needs []steps.Need) error {
	rules := map[string][]rbacv1.PolicyRule{}
	for _, n := range needs {
		rules[n.Namespace] = append(rules[n.Namespace], rbacv1.PolicyRule{APIGroups: []string{n.Group}, Resources: []string{n.Resource}, Verbs: []string{n.Verb}})
	}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: Namespace(runID), Name: account}}
	var grants errgroup.Group
	grants.SetLimit(sideBySide)
	for namespace, rules := range rules {
		meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
		grants.Go(func() error {
			if namespace == "" {
				return k.create(ctx, piece{clusterRoles, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}},
					piece{clusterRoleBindings, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: clusterRoles.Kind, Name: name}}})
			}
			return k.create(ctx, piece{roles, &rbacv1.Role{ObjectMeta: meta, Rules: rules}},
				piece{roleBindings, &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: roles.Kind, Name: name}}})
		})
	}
	return grants.Wait()
}

// awaitRights keeps the first requests of a load from being refused. Rights have no watch, so it asks again.
func awaitRights(ctx context.Context, client *objects.Client, needs []steps.Need) error {
	deadline, asked := time.Now().Add(rightsPatience), map[string]bool{}
	for _, n := range needs {
		// A namespace's rights all come with one role.
		for pause := 5 * time.Millisecond; !asked[n.Namespace]; pause = min(2*pause, time.Second) {
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: n.Namespace, Group: n.Group, Resource: n.Resource, Verb: n.Verb},
			}}
			if err := client.Ask(ctx, accessReviews, review); err != nil {
				return err
			}
			if asked[n.Namespace] = review.Status.Allowed; review.Status.Allowed {
				break
			}
			if time.Now().After(deadline) {
				return inconclusive(fmt.Errorf("it has no right to %s %s: the cluster does not honour its role", n.Verb, n.Resource))
			}
			if err := objects.Sleep(ctx, pause); err != nil {
				return err
			}
		}
	}
	return nil
}

// accessTo lets workers elsewhere reach a cluster as their account, and never with the run's own credentials.
func accessTo(ctx context.Context, config *rest.Config, runID string) (*access, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To(int64(tokenLife.Seconds()))}}
	if request, err = core.ServiceAccounts(Namespace(runID)).CreateToken(ctx, account, request, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	err = rest.LoadTLSFiles(config)
	return &access{Host: config.Host, ServerName: config.ServerName, Token: request.Status.Token, CA: config.CAData, Insecure: config.Insecure}, err
}
