package podview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/fold"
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

// Blame has the causes of the pods' trouble looked up, unless the result is a pass.
func Blame(sheet *fold.Sheet, pods []*Object) {
	for _, pod := range pods {
		sheet.Blame(fold.Ref{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name})
	}
}

// Explain names the first few pods and why they are held up, those with a known cause first.
// Pods that share a reason share a line. It reorders pods.
func Explain(pods []*Object) []string {
	const maxLines, maxNames = 3, 3
	rank := func(pod *Object) int {
		switch {
		case pod.Value.Finished() || pod.Value.Terminating:
			return 2
		case pod.Value.Troubled():
			return 0
		default:
			return 1
		}
	}
	slices.SortFunc(pods, func(a, b *Object) int {
		return cmp.Or(rank(a)-rank(b), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	var reasons []string
	groups := map[string][]*Object{}
	others := 0
	for _, pod := range pods {
		why := pod.Value.Why()
		if groups[why] == nil {
			if len(reasons) == maxLines {
				others++
				continue
			}
			reasons = append(reasons, why)
		}
		groups[why] = append(groups[why], pod)
	}
	var lines []string
	for _, why := range reasons {
		group := groups[why]
		var names []string
		for _, pod := range group[:min(len(group), maxNames)] {
			names = append(names, Name(pod))
		}
		line := "pod " + names[0]
		if len(group) > 1 {
			line = "pods " + strings.Join(names, ", ")
		}
		if len(group) > maxNames {
			line += fmt.Sprintf(" and %d more", len(group)-maxNames)
		}
		lines = append(lines, line+": "+why)
	}
	if others > 0 {
		lines = append(lines, fmt.Sprintf("other pods held up: %d", others))
	}
	return lines
}
