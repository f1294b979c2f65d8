package local_test

import (
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	flowv1 "k8s.io/api/flowcontrol/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authenticationv1client "k8s.io/client-go/kubernetes/typed/authentication/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	flowv1client "k8s.io/client-go/kubernetes/typed/flowcontrol/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/kube"
)

func TestTheAdminIsSubjectToPriorityAndFairness(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	namespace := testcluster.Namespace(t, cluster)
	plantNarrowLevel(t, cluster.Config(), namespace)

	for credential, config := range map[string]*rest.Config{"certificate": cluster.Config(), "token": kube.LoadConfig(cluster)} {
		if hasToken := config.BearerToken != ""; hasToken != (credential == "token") {
			t.Errorf("the configuration for the %s has a token: %t", credential, hasToken)
		}
		client := corev1client.NewForConfigOrDie(config).RESTClient()
		// The new level takes a moment to come into force.
		testcluster.Eventually(t, func() error {
			var burst errgroup.Group
			for range 50 {
				burst.Go(func() error {
					return client.Get().Namespace(namespace).Resource("secrets").MaxRetries(0).Do(t.Context()).Error()
				})
			}
			if err := burst.Wait(); !apierrors.IsTooManyRequests(err) {
				return fmt.Errorf("by %s, a burst of lists got no 429, but %w", credential, err)
			}
			return nil
		})
	}
}

func TestMeasurementsDoNotShareTheQueuesOfTheLoad(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	userOf := func(config *rest.Config) authenticationv1.UserInfo {
		reviews := authenticationv1client.NewForConfigOrDie(config).SelfSubjectReviews()
		return must(reviews.Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{}))(t).Status.UserInfo
	}
	load, observer := userOf(kube.LoadConfig(cluster)), userOf(kube.ObserverConfig(cluster))
	if load.Username == observer.Username || !slices.Equal(load.Groups, observer.Groups) {
		t.Errorf("want two users in the same groups, got %v and %v", load, observer)
	}
}

// plantNarrowLevel has the API server refuse the lists of a namespace's Secrets that it has no seat for.
func plantNarrowLevel(t *testing.T, config *rest.Config, namespace string) {
	t.Helper()
	client := flowv1client.NewForConfigOrDie(config)
	meta := metav1.ObjectMeta{Name: namespace}
	limited := &flowv1.LimitedPriorityLevelConfiguration{
		NominalConcurrencyShares: ptr.To[int32](1),
		BorrowingLimitPercent:    ptr.To[int32](0),
		LimitResponse:            flowv1.LimitResponse{Type: flowv1.LimitResponseTypeReject},
	}
	must(client.PriorityLevelConfigurations().Create(t.Context(), &flowv1.PriorityLevelConfiguration{
		ObjectMeta: meta,
		Spec:       flowv1.PriorityLevelConfigurationSpec{Type: flowv1.PriorityLevelEnablementLimited, Limited: limited},
	}, metav1.CreateOptions{}))(t)
	rule := flowv1.PolicyRulesWithSubjects{
		Subjects: []flowv1.Subject{{Kind: flowv1.SubjectKindGroup, Group: &flowv1.GroupSubject{Name: "system:authenticated"}}},
		ResourceRules: []flowv1.ResourcePolicyRule{
			{Verbs: []string{"list"}, APIGroups: []string{""}, Resources: []string{"secrets"}, Namespaces: []string{namespace}},
		},
	}
	must(client.FlowSchemas().Create(t.Context(), &flowv1.FlowSchema{
		ObjectMeta: meta,
		Spec: flowv1.FlowSchemaSpec{
			PriorityLevelConfiguration: flowv1.PriorityLevelConfigurationReference{Name: namespace},
			Rules:                      []flowv1.PolicyRulesWithSubjects{rule},
		},
	}, metav1.CreateOptions{}))(t)
}
