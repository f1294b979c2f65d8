package podstatus_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/internal/podstatus"
)

func waiting(reason string) []corev1.ContainerStatus {
	state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: "details"}}
	return []corev1.ContainerStatus{{State: state}}
}

func TestStuck(t *testing.T) {
	t.Parallel()
	refused := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable", Message: "full"}
	for name, test := range map[string]struct {
		status corev1.PodStatus
		want   podstatus.Cause
	}{
		"new":      {},
		"starting": {status: corev1.PodStatus{ContainerStatuses: waiting("ContainerCreating")}},
		"no node": {
			status: corev1.PodStatus{Conditions: []corev1.PodCondition{refused}},
			want:   podstatus.Cause{Unschedulable: true, Reason: "Unschedulable", Message: "full"},
		},
		"no image": {
			status: corev1.PodStatus{ContainerStatuses: waiting("ErrImageNeverPull")},
			want:   podstatus.Cause{Reason: "ErrImageNeverPull", Message: "details"},
		},
		"init container crashes": {
			status: corev1.PodStatus{InitContainerStatuses: waiting("CrashLoopBackOff"), ContainerStatuses: waiting("PodInitializing")},
			want:   podstatus.Cause{Reason: "CrashLoopBackOff", Message: "details"},
		},
	} {
		got, stuck := podstatus.Stuck(&test.status)
		if got != test.want || stuck != (test.want.Reason != "") {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, stuck, test.want)
		}
	}
}
