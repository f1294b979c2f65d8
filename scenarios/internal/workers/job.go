package workers

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

const jobName, simulatedLabel = "workers", "plimsoll.dev/simulated"

var (
	jobs = &objects.Resource{APIVersion: "batch/v1", Kind: "Job", Plural: "jobs", Namespaced: true}
	pods = &objects.Resource{APIVersion: "v1", Kind: "Pod", Plural: "pods", Namespaced: true}
)

// IsArchive tells an image that is a file from one that is a name.
func IsArchive(image string) bool { return strings.HasSuffix(image, ".tar") }

// ImageName returns what pods call an image.
func ImageName(image string) (string, error) {
	if !IsArchive(image) {
		return image, nil
	}
	file, err := os.Open(image)
	if err != nil {
		return "", err
	}
	defer file.Close()
	archive := tar.NewReader(file)
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		var images []struct{ RepoTags []string }
		if path.Clean(header.Name) == "manifest.json" && json.NewDecoder(archive).Decode(&images) == nil && len(images) == 1 && len(images[0].RepoTags) > 0 {
			return images[0].RepoTags[0], nil
		}
	}
	return "", fmt.Errorf("%s is not an archive of one image with a name", image)
}

// job replaces no pod, as a new one would not know what the old one had sent.
// Nor does one pod's end make it delete the others, which would hide the cause.
func job(runID, image string, count int) *batchv1.Job {
	labels := map[string]string{"app.kubernetes.io/name": "plimsoll-worker"}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace(runID), Name: jobName},
		Spec: batchv1.JobSpec{
			CompletionMode: ptr.To(batchv1.IndexedCompletion), Completions: ptr.To(int32(count)), Parallelism: ptr.To(int32(count)), BackoffLimitPerIndex: ptr.To(int32(0)),
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
				ServiceAccountName: account, RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: ptr.To(int64(5)),
				Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
					NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: simulatedLabel, Operator: corev1.NodeSelectorOpDoesNotExist}}}},
				}}},
				TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{
					MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: &metav1.LabelSelector{MatchLabels: labels},
				}},
				SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: ptr.To(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
				Containers: []corev1.Container{{
					Name: "worker", Image: image, ImagePullPolicy: corev1.PullIfNotPresent, Args: []string{"worker", runID},
					TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
					Resources:                corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("250m"), "memory": resource.MustParse("128Mi")}},
					SecurityContext: &corev1.SecurityContext{
						AllowPrivilegeEscalation: ptr.To(false), ReadOnlyRootFilesystem: ptr.To(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					},
				}},
			}},
		},
	}
}

// watchPods returns when a worker is lost, and says how. Until then it keeps c.pods and c.stuck up to date.
func (c *Coordinator) watchPods(ctx context.Context) error {
	seen, stuck := objects.Present{}, map[types.UID]bool{}
	check := func(present objects.Present) error {
		for uid, pod := range seen {
			if present[uid] == nil {
				return fmt.Errorf("pod %s was deleted", pod.Name)
			}
		}
		for uid, meta := range present {
			if seen[uid] != nil && seen[uid].ResourceVersion == meta.ResourceVersion {
				continue
			}
			var pod corev1.Pod
			err := c.home.Read(ctx, pods, meta.Namespace, meta.Name, &pod)
			if apierrors.IsNotFound(err) {
				return fmt.Errorf("pod %s was deleted", meta.Name)
			} else if err = cmp.Or(err, endOf(&pod)); err != nil {
				return err
			}
			if seen[uid], stuck[uid] = meta, true; !isStuck(&pod) {
				delete(stuck, uid)
			}
		}
		c.pods.Store(int64(len(seen)))
		c.stuck.Store(len(stuck) > 0)
		return nil
	}
	return persist(ctx, func() (lost error) {
		_, err := c.home.Await(ctx, pods, Namespace(c.RunID), objects.Selector{}, func(present objects.Present) bool {
			lost = check(present)
			return lost != nil
		})
		return cmp.Or(lost, err)
	})
}

// endOf says how a pod ended, if it has.
func endOf(pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil {
		return fmt.Errorf("pod %s was deleted", pod.Name)
	}
	for _, container := range pod.Status.ContainerStatuses {
		if t := container.State.Terminated; t != nil && pod.Status.Reason == "" {
			return fmt.Errorf("pod %s exited with %d: %.300s", pod.Name, t.ExitCode, strings.Join(strings.Fields(t.Reason+" "+t.Message), " "))
		}
	}
	if pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
		return fmt.Errorf("pod %s has ended: %s", pod.Name, strings.TrimSpace(pod.Status.Reason+" "+pod.Status.Message))
	}
	return nil
}

// isStuck picks a pod that has no node to go to, or whose container cannot be made.
func isStuck(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return true
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		if w := container.State.Waiting; w != nil && w.Reason != "ContainerCreating" && w.Reason != "PodInitializing" {
			return true
		}
	}
	return false
}

// blank is a fold that measures nothing. It gives access to the search for causes.
type blank struct{}

func (blank) Attach(*fold.Sources, struct{}) error { return nil }

func (blank) Write(*fold.Sheet, struct{}) {}

// causes says what holds the Job up, as a measurement would.
func (c *Coordinator) causes(ctx context.Context) string {
	env, err := framework.NewEnv(c.Home.Cluster.Config(), framework.EnvOptions{})
	if err != nil {
		return err.Error()
	}
	defer env.Close()
	m := fold.New("workers", struct{}{}, blank{})
	if err := m.Start(ctx, env); err != nil {
		return err.Error()
	}
	return strings.Join(fold.Causes(ctx, m, "", func() []fold.Ref {
		return []fold.Ref{{APIVersion: jobs.APIVersion, Kind: jobs.Kind, Namespace: Namespace(c.RunID), Name: jobName}}
	}), "; ")
}
