package podview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/wording"
)

// Tally counts pods by state.
type Tally struct {
	// Active pods are neither finished nor terminating. Ready ones are among them.
	Ready, Active         int
	Terminating, Finished int
}

// Count adds a pod for a sign of 1, and takes it away for -1.
func (t *Tally) Count(p *Pod, sign int) {
	switch {
	case p.Finished():
		t.Finished += sign
	case p.Terminating:
		t.Terminating += sign
	default:
		t.Active += sign
		if p.Available() {
			t.Ready += sign
		}
	}
}

// Add adds another tally, times sign.
func (t *Tally) Add(other Tally, sign int) {
	t.Ready += sign * other.Ready
	t.Active += sign * other.Active
	t.Terminating += sign * other.Terminating
	t.Finished += sign * other.Finished
}

// Total counts the pods of every state.
func (t Tally) Total() int { return t.Active + t.Terminating + t.Finished }

// Name is "namespace/name".
func Name(pod *Object) string { return pod.Namespace + "/" + pod.Name }

// Blame names the pods to look into if the result is not a pass.
func Blame(sheet *fold.Sheet, pods []*Object) {
	for _, pod := range pods {
		sheet.Blame(fold.Ref{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name})
	}
}

// Explain names the first few pods and why they are held up, those with a known cause first.
// Pods that share a reason share a line. It reorders pods.
func Explain(pods []*Object) []string {
	const maxLines, maxNames = 3, 3
	slices.SortFunc(pods, func(a, b *Object) int {
		return cmp.Or(rank(&a.Value)-rank(&b.Value), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	var reasons []string
	names := map[string][]string{}
	others := 0
	for _, pod := range pods {
		why := pod.Value.Why()
		if names[why] == nil {
			if len(reasons) == maxLines {
				others++
				continue
			}
			reasons = append(reasons, why)
		}
		names[why] = append(names[why], Name(pod))
	}
	var lines []string
	for _, why := range reasons {
		noun := "pod "
		if len(names[why]) > 1 {
			noun = "pods "
		}
		lines = append(lines, noun+wording.Some(names[why], maxNames, ", ")+": "+why)
	}
	if others > 0 {
		lines = append(lines, fmt.Sprintf("other pods held up: %d", others))
	}
	return lines
}

// rank is lowest for the pods that explain most.
func rank(pod *Pod) int {
	switch {
	case pod.Finished() || pod.Terminating:
		return 2
	case pod.Troubled():
		return 0
	default:
		return 1
	}
}
