package kubelet

import (
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// defaultRunTime is how long a Job's container runs if nothing says otherwise.
const defaultRunTime = time.Second

var (
	// pauseImage matches the images whose containers never finish.
	pauseImage = regexp.MustCompile(`(^|/)pause(-[a-z0-9]+)?([:@][^/]*)?$`)
	// sleepImage matches the image that ClusterLoader2's Jobs use. It runs for as long as its last argument says.
	sleepImage = regexp.MustCompile(`(^|/)sleep([:@][^/]*)?$`)
)

func finishesByItself(pod *corev1.Pod) bool {
	return belongsToJob(pod) &&
		!slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return pauseImage.MatchString(c.Image) })
}

// runTime is how long the pod of a Job runs: the cluster's own setting, or else as long as its slowest container.
func (u *update) runTime() (longest time.Duration) {
	if u.Job != 0 {
		return u.Job
	}
	for i := range u.pod.Spec.Containers {
		longest = max(longest, runTimeOf(&u.pod.Spec.Containers[i]))
	}
	return longest
}

func runTimeOf(c *corev1.Container) time.Duration {
	if len(c.Args) == 0 || !sleepImage.MatchString(c.Image) {
		return defaultRunTime
	}
	asked, err := time.ParseDuration(c.Args[len(c.Args)-1])
	if err != nil {
		return defaultRunTime
	}
	return asked
}
