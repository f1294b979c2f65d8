package plan

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestPeakPodsIsTheMostThatThePhasesAskAtOneTime(t *testing.T) {
	t.Parallel()
	const deployment = `{apiVersion: apps/v1, kind: Deployment, spec: {replicas: 3, selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: pause}]}}}}`
	const removal = "- delete: {kind: Pod, labelSelector: a=b}\n"
	other := strings.Replace(phase("3", ""), "basename: web", "basename: other", 1)
	onEdge := strings.Replace(phase("7", ""), "- phases", "- cluster: edge\n  phases", 1)
	for name, c := range map[string]struct {
		head, steps, object string
		want                []int
	}{
		"pods":               {"", phase("4", ""), pod, []int{4}},
		"replicas":           {"", phase("4", ""), deployment, []int{12}},
		"grown, then shrunk": {"", phase("2", "") + phase("5", "") + phase("1", ""), pod, []int{5}},
		"two bundles":        {"", phase("4", "") + other, pod, []int{7}},
		"a delete between":   {"", phase("4", "") + removal + other, pod, []int{4}},
		"two clusters":       {"clusters: [{name: main}, {name: edge}]\n", phase("4", "") + onEdge, pod, []int{4, 7}},
	} {
		s := files{"s.yaml": strict + paced + c.head + "steps:\n" + c.steps, "o.yaml": c.object}.mustLoad(t, Options{})
		NewWithT(t).Expect(s.PeakPods).To(Equal(c.want), name)
	}
}

func TestAClusterLoader2ConfigMayHaveAnEmptyRangeButNoReversedOne(t *testing.T) {
	t.Parallel()
	for written, isReversed := range map[string]bool{
		"min: 2, max: 1":                 true,
		"min: 3, max: 1":                 true,
		"min: 3, max: 2":                 true,
		"min: 5, max: 3":                 true,
		"min: 4, max: 3, basename: shop": true,
		"min: 1, max: 0":                 false,
		"min: 4, max: 3":                 false,
	} {
		g, step := NewWithT(t), strings.Replace(phase("1", ""), "min: 1, max: 1", written, 1)
		s, err := files{"s.yaml": "namespace: {number: 3}\n" + paced + "steps:\n" + step, "o.yaml": pod}.load(t, Options{})
		if isReversed {
			g.Expect(err).To(MatchError(ContainSubstring("s.yaml:4: namespaceRange is reversed")), written)
			continue
		}
		g.Expect(err).NotTo(HaveOccurred(), written)
		g.Expect(s.Warnings).To(ContainElement(ContainSubstring("namespaceRange is empty")), written)
	}
}
