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
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

const (
	// account is the name of the workers' ServiceAccount.
	account = "worker"
	// rightsLimit is how long the API server gets to learn of a new role, and rightsPeriod how often it is asked meanwhile.
	rightsLimit, rightsPeriod = 20 * time.Second, 50 * time.Millisecond
	// tokenLife bounds a load on another cluster. Deleting the account ends a token sooner.
	tokenLife = 24 * time.Hour
	// parallelWrites bounds the requests that grant or remove rights.
	parallelWrites = 16
)

func rbacKind(kind, plural string, namespaced bool) *objects.Resource {
	return &objects.Resource{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind, Plural: plural, Namespaced: namespaced}
}

var (
	roles               = rbacKind("Role", "roles", true)
	roleBindings        = rbacKind("RoleBinding", "rolebindings", true)
	clusterRoles        = rbacKind("ClusterRole", "clusterroles", false)
	clusterRoleBindings = rbacKind("ClusterRoleBinding", "clusterrolebindings", false)
	accessReviews       = &objects.Resource{
		APIVersion: "authorization.k8s.io/v1", Kind: "SelfSubjectAccessReview", Plural: "selfsubjectaccessreviews",
	}
)

// grant gives the workers a role of that name in each namespace that needs one.
func (s *objectSet) grant(ctx context.Context, runID, name string, permissions []steps.Permission) error {
	rules := map[string][]rbacv1.PolicyRule{}
	for _, p := range permissions {
		rule := rbacv1.PolicyRule{APIGroups: []string{p.Group}, Resources: []string{p.Resource}, Verbs: []string{p.Verb}}
		rules[p.Namespace] = append(rules[p.Namespace], rule)
	}
	var grants errgroup.Group
	grants.SetLimit(parallelWrites)
	for namespace, rules := range rules {
		meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
		grants.Go(func() error { return s.create(ctx, boundRole(runID, meta, rules)...) })
	}
	return grants.Wait()
}

// boundRole returns a role and its binding to the workers. With no namespace, both are for the whole cluster.
func boundRole(runID string, meta metav1.ObjectMeta, rules []rbacv1.PolicyRule) []typedObject {
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: Namespace(runID), Name: account}}
	if meta.Namespace == "" {
		ref := rbacv1.RoleRef{Kind: clusterRoles.Kind, Name: meta.Name}
		return []typedObject{
			{clusterRoles, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}},
			{clusterRoleBindings, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}},
		}
	}
	ref := rbacv1.RoleRef{Kind: roles.Kind, Name: meta.Name}
	return []typedObject{
		{roles, &rbacv1.Role{ObjectMeta: meta, Rules: rules}},
		{roleBindings, &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}},
	}
}

// awaitRights waits until the API server honours a worker's new roles, so that it does not refuse the load's first requests.
// Rights cannot be watched, so it polls.
func awaitRights(ctx context.Context, client *objects.Client, permissions []steps.Permission) error {
	deadline := time.Now().Add(rightsLimit)
	checked := map[string]bool{}
	for _, p := range permissions {
		if checked[p.Namespace] { // all rights in a namespace come with one role
			continue
		}
		checked[p.Namespace] = true
		err := wait.PollUntilContextCancel(ctx, rightsPeriod, true, func(ctx context.Context) (bool, error) {
			allowed, err := isAllowed(ctx, client, p)
			if err == nil && !allowed && time.Now().After(deadline) {
				err = inconclusive(fmt.Errorf("it has no right to %s %s: the cluster does not honour its role", p.Verb, p.Resource))
			}
			return allowed, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func isAllowed(ctx context.Context, client *objects.Client, p steps.Permission) (bool, error) {
	asked := &authorizationv1.ResourceAttributes{Namespace: p.Namespace, Group: p.Group, Resource: p.Resource, Verb: p.Verb}
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: asked}}
	err := client.Ask(ctx, accessReviews, review)
	return review.Status.Allowed, err
}

// accessTo lets workers in another cluster reach a cluster as their own account. They never get the run's credentials.
func accessTo(ctx context.Context, config *rest.Config, runID string) (*access, error) {
	token, err := requestToken(ctx, config, runID)
	if err != nil {
		return nil, err
	}
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, err
	}
	return &access{Host: config.Host, ServerName: config.ServerName, Token: token, CA: config.CAData, Insecure: config.Insecure}, nil
}

func requestToken(ctx context.Context, config *rest.Config, runID string) (token string, err error) {
	api, err := kube.New(config, kube.Options{})
	if err != nil {
		return "", err
	}
	defer api.Close()
	core, err := kube.Typed(api, corev1client.NewForConfigAndClient)
	if err != nil {
		return "", err
	}
	request := &authenticationv1.TokenRequest{}
	request.Spec.ExpirationSeconds = ptr.To(int64(tokenLife.Seconds()))
	err = kube.Retry(ctx, kube.DefaultRetryTime, func() error {
		granted, err := core.ServiceAccounts(Namespace(runID)).CreateToken(ctx, account, request, metav1.CreateOptions{})
		if err == nil {
			token = granted.Status.Token
		}
		return err
	})
	return token, err
}
