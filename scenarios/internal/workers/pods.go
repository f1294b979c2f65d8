package workers

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/internal/podstatus"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

var pods = &objects.Resource{APIVersion: "v1", Kind: "Pod", Plural: "pods", Namespaced: true}

// podWatcher follows the workers' pods.
type podWatcher struct {
	client    *objects.Client
	namespace string
	seen      objects.Present
	stuck     map[types.UID]bool

	// Other goroutines may read these.
	count    atomic.Int64
	anyStuck atomic.Bool
}

func newPodWatcher(client *objects.Client, namespace string) *podWatcher {
	return &podWatcher{client: client.Within(anyOutage), namespace: namespace, seen: objects.Present{}, stuck: map[types.UID]bool{}}
}

// untilOneIsLost returns when a pod has ended or has been deleted, and says which and how.
func (w *podWatcher) untilOneIsLost(ctx context.Context) error {
	var lost error
	_, err := w.client.Await(ctx, pods, w.namespace, objects.Selector{}, func(present objects.Present) bool {
		lost = w.check(ctx, present)
		return lost != nil
	})
	return cmp.Or(lost, err)
}

func (w *podWatcher) check(ctx context.Context, present objects.Present) error {
	for uid, pod := range w.seen {
		if present[uid] == nil {
			return fmt.Errorf("pod %s was deleted", pod.Name)
		}
	}
	for uid, pod := range present {
		unchanged := w.seen[uid] != nil && w.seen[uid].ResourceVersion == pod.ResourceVersion
		if unchanged {
			continue
		}
		if err := w.inspect(ctx, pod); err != nil {
			return err
		}
	}
	w.count.Store(int64(len(w.seen)))
	w.anyStuck.Store(len(w.stuck) > 0)
	return nil
}

// inspect reads the status of a pod that has changed.
func (w *podWatcher) inspect(ctx context.Context, changed *objects.Meta) error {
	var pod corev1.Pod
	err := w.client.Read(ctx, pods, changed.Namespace, changed.Name, &pod)
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("pod %s was deleted", changed.Name)
	}
	if err != nil {
		return err
	}
	w.seen[changed.UID] = changed
	if _, stuck := podstatus.Stuck(&pod.Status); stuck {
		w.stuck[changed.UID] = true
	} else {
		delete(w.stuck, changed.UID)
	}
	return endOf(&pod)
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
