package workloads

import (
	"cmp"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// jobEnd returns the condition that says how a Job has ended, or is about to.
func jobEnd(j *batchv1.Job) *batchv1.JobCondition {
	return cmp.Or(jobCondition(j, batchv1.JobFailed), jobCondition(j, batchv1.JobComplete),
		jobCondition(j, batchv1.JobFailureTarget), jobCondition(j, batchv1.JobSuccessCriteriaMet))
}

func jobCondition(j *batchv1.Job, want batchv1.JobConditionType) *batchv1.JobCondition {
	for i, c := range j.Status.Conditions {
		if c.Type == want && c.Status == corev1.ConditionTrue {
			return &j.Status.Conditions[i]
		}
	}
	return nil
}

// JobPods is how many active pods a Job wants.
func JobPods(j *batchv1.Job) int {
	parallelism := Replicas(j.Spec.Parallelism)
	// The controller acts on a success before it has counted it.
	uncounted := ptr.Deref(j.Status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	succeeded := int(j.Status.Succeeded) + len(uncounted.Succeeded)
	switch {
	case ptr.Deref(j.Spec.Suspend, false), jobEnd(j) != nil:
		return 0
	case j.Spec.Completions != nil:
		return max(min(parallelism, int(*j.Spec.Completions)-succeeded-failedIndexes(j)), 0)
	case succeeded > 0:
		return min(parallelism, int(j.Status.Active))
	default:
		return parallelism
	}
}

// failedIndexes counts the indexes that get no further pod. The status spells them as "1,3-5".
func failedIndexes(j *batchv1.Job) (count int) {
	for part := range strings.SplitSeq(ptr.Deref(j.Status.FailedIndexes, ""), ",") {
		from, to, _ := strings.Cut(part, "-")
		first, _ := strconv.Atoi(from)
		if last, err := strconv.Atoi(cmp.Or(to, from)); err == nil {
			count += last - first + 1
		}
	}
	return count
}

const jobFailedPrefix = "the Job failed: "

func slimJob(j *batchv1.Job) spec {
	s := newSpec(job, j, j.Generation, &j.Spec.Template) // a Job's status names no generation
	s.selector = selectorText(j.Spec.Selector)
	s.desired = JobPods(j)
	if manager := ptr.Deref(j.Spec.ManagedBy, batchv1.JobControllerName); manager != batchv1.JobControllerName {
		s.hint = "it is managed by " + manager
	}
	end := jobEnd(j)
	switch {
	case end == nil && failedIndexes(j) > 0 && j.Spec.SuccessPolicy == nil:
		s.failure = "the Job will fail, as the indexes " + *j.Status.FailedIndexes + " have"
	case end == nil:
		s.settled = jobRunsAsSpecified(j, s.desired)
	case end.Type == batchv1.JobComplete:
		s.settled = true
	case end.Type == batchv1.JobSuccessCriteriaMet:
		s.hint = string(end.Type) + ": " + end.Message
	default:
		s.failure = jobFailedPrefix + end.Reason + ": " + end.Message
	}
	return s
}

// jobRunsAsSpecified reports whether the status of an unfinished Job shows that the controller has acted on the spec.
func jobRunsAsSpecified(j *batchv1.Job, desired int) bool {
	suspended := ptr.Deref(j.Spec.Suspend, false)
	saysSuspended := jobCondition(j, batchv1.JobSuspended) != nil
	scaledToZero := Replicas(j.Spec.Parallelism) == 0 && j.Status.StartTime != nil
	// With no pods to run for any other reason, the Job is about to end.
	staysSo := desired > 0 || suspended || scaledToZero
	return staysSo && int(j.Status.Active) == desired && suspended == saysSuspended
}
