package cl2

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

const genericObjectsName = "WaitForGenericK8sObjects"

var failedObjectsMetric = framework.MetricInfo{Name: "failed", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "Objects with one of the failedConditions."}

// conditionsView keeps "Type=Status" for each condition, in the object's order.
var conditionsView = framework.NewView(func(u *unstructured.Unstructured) (conditions []string) {
	field, _, _ := unstructured.NestedFieldNoCopy(u.Object, "status", "conditions")
	items, _ := field.([]any)
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok {
			conditions = append(conditions, fmt.Sprintf("%v=%v", fields["type"], fields["status"]))
		}
	}
	return conditions
})

type genericObjectsConfig struct {
	ObjectGroup    string `json:"objectGroup"    doc:"The API group. Empty for the core group."`
	ObjectVersion  string `json:"objectVersion"  doc:"Required."`
	ObjectResource string `json:"objectResource" doc:"The plural name. Required."`

	MinDesiredObjectCount *int     `json:"minDesiredObjectCount" doc:"How many objects must have succeeded or failed. Required."`
	MaxFailedObjectCount  int      `json:"maxFailedObjectCount"  doc:"How many may have failed."`
	SuccessfulConditions  []string `json:"successfulConditions"  doc:"Each Type=Status. With no conditions at all, every object has succeeded."`
	FailedConditions      []string `json:"failedConditions"      doc:"Each Type=Status. An object's first condition that is in either list decides."`

	LabelSelector   string          `json:"labelSelector"   doc:"Selects objects by label."`
	NamespaceRange  *namespaceRange `json:"namespaceRange"  doc:"Default: cluster-scoped objects only."`
	Timeout         time.Duration   `json:"timeout"         doc:"Default: 30m."`
	RefreshInterval time.Duration   `json:"refreshInterval" doc:"No effect: the wait ends at the event that satisfies it."`
}

type namespaceRange struct {
	Min           int    `json:"min"           doc:"The first namespace's number."`
	Max           int    `json:"max"           doc:"The last one's."`
	Prefix        string `json:"prefix"        doc:"Default: that of the run's namespaces."`
	AllNamespaces bool   `json:"allNamespaces" doc:"Takes the place of the other keys."`
}

func (r *namespaceRange) holds(namespace, defaultPrefix string) bool {
	if r == nil || r.AllNamespaces {
		return r != nil || namespace == ""
	}
	suffix, found := strings.CutPrefix(namespace, cmp.Or(r.Prefix, defaultPrefix)+"-")
	number, err := strconv.Atoi(suffix)
	return found && err == nil && strconv.Itoa(number) == suffix && r.Min <= number && number <= r.Max
}

func (c genericObjectsConfig) Validate() error {
	problems := []error{
		requiredCount("minDesiredObjectCount", c.MinDesiredObjectCount), selection.NotNegative("maxFailedObjectCount", c.MaxFailedObjectCount),
		selection.Validate(framework.Query{LabelSelector: c.LabelSelector}), selection.NotNegative("timeout", c.Timeout),
	}
	if c.ObjectVersion == "" || c.ObjectResource == "" || strings.ContainsAny(c.ObjectGroup+c.ObjectVersion, "/?#%") {
		problems = append(problems, errors.New("objectVersion and objectResource are required, and the group and the version are plain names"))
	}
	if r := c.NamespaceRange; r != nil && !r.AllNamespaces && r.Min > r.Max {
		problems = append(problems, errors.New("namespaceRange.min is above its max"))
	}
	for _, condition := range slices.Concat(c.SuccessfulConditions, c.FailedConditions) {
		if !strings.Contains(condition, "=") {
			problems = append(problems, fmt.Errorf("condition %q is not of the form Type=Status", condition))
		}
	}
	return errors.Join(problems...)
}

func genericObjectsMethod() framework.Method {
	return framework.Define(framework.Method{
		Name: genericObjectsName, Summary: "Waits until enough objects of any resource have a condition.",
		PassRule: "Within the timeout minDesiredObjectCount have succeeded or failed, and no more than maxFailedObjectCount have failed.",
		Metrics:  []framework.MetricInfo{foundMetric, othersMetric, failedObjectsMetric}, SingleCall: true,
	}, func(config genericObjectsConfig) *genericObjects { return &genericObjects{config: config} })
}

type genericObjects struct {
	config genericObjectsConfig
	env    *framework.Env
}

// Start leaves all to Gather, whose timeout also covers the wait for the resource to be served.
func (m *genericObjects) Start(_ context.Context, env *framework.Env) error {
	m.env = env
	return nil
}

func (m *genericObjects) Gather(ctx context.Context) (reports.Result, error) {
	config, began := m.config, m.env.Now()
	apiVersion, timeout := path.Join(config.ObjectGroup, config.ObjectVersion), cmp.Or(config.Timeout, 30*time.Minute)
	kind, err := m.awaitKind(ctx, apiVersion, timeout)
	if err != nil {
		return reports.Result{}, err
	}
	if kind == "" {
		r := reports.Result{Method: genericObjectsName}
		r.Decide("", reports.Fail, fmt.Sprintf("%s has no resource %q after %v", apiVersion, config.ObjectResource, timeout))
		return r, nil
	}
	query := framework.Query{APIVersion: apiVersion, Kind: kind, LabelSelector: config.LabelSelector}
	counting := &countWait{
		method: genericObjectsName, timeout: max(timeout-m.env.Now().Sub(began), 0).Round(time.Second / 10),
		goal: fmt.Sprintf("%d finished %s", *config.MinDesiredObjectCount, selection.Describe(config.ObjectResource, query)),
		done: func(c *census) bool { return c.counts[wanted]+c.counts[broken] >= *config.MinDesiredObjectCount },
		watch: func(loop *framework.Loop, c *census) {
			framework.Watch(loop, conditionsView, query, func(e framework.Event[[]string]) { countEvent(c, e, m.standingOf) })
		},
		also: func(r *reports.Result, c *census) {
			r.Add(failedObjectsMetric.Of(float64(c.counts[broken]), c.total()))
			r.Require(fmt.Sprintf("failed <= %d", config.MaxFailedObjectCount), strings.TrimPrefix(c.explain(), ": "))
		},
	}
	if err := counting.Start(ctx, m.env); err != nil {
		return reports.Result{}, err
	}
	return counting.Gather(ctx)
}

func (m *genericObjects) standingOf(object *framework.Object[[]string]) (standing, string) {
	if !m.config.NamespaceRange.holds(object.Namespace, m.env.Options().NamespacePrefix) {
		return uncounted, ""
	}
	if len(m.config.SuccessfulConditions)+len(m.config.FailedConditions) == 0 {
		return wanted, ""
	}
	for _, condition := range object.Value {
		if slices.Contains(m.config.SuccessfulConditions, condition) {
			return wanted, ""
		} else if slices.Contains(m.config.FailedConditions, condition) {
			return broken, condition
		}
	}
	return pending, cmp.Or(strings.Join(object.Value, " "), "no conditions")
}

// awaitKind returns the resource's kind, or "" if it is not served in time. Discovery cannot be watched.
func (m *genericObjects) awaitKind(ctx context.Context, apiVersion string, timeout time.Duration) (kind string, err error) {
	client, err := typedcorev1.NewForConfig(m.env.Config())
	if err != nil {
		return "", err
	}
	root := "/apis"
	if m.config.ObjectGroup == "" {
		root = "/api"
	}
	unanswered := errors.New("discovery gave no answer")
	err = wait.PollUntilContextTimeout(ctx, time.Second/4, timeout, true, func(ctx context.Context) (bool, error) {
		body, err := client.RESTClient().Get().AbsPath(root, apiVersion).SetHeader("Accept", "application/json").DoRaw(ctx)
		var list metav1.APIResourceList
		switch {
		case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
			return false, err
		case ctx.Err() != nil:
		case err == nil:
			unanswered = json.Unmarshal(body, &list)
		case apierrors.IsNotFound(err):
			unanswered = nil
		default:
			unanswered = err
		}
		for _, resource := range list.APIResources {
			if resource.Name == m.config.ObjectResource {
				kind = resource.Kind
			}
		}
		return kind != "", nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		err = unanswered
	}
	return kind, err
}
