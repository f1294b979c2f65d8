package plan

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestATimerNeedNotBeStartedInAClusterLoader2Config(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	const gather = "- measurements: [{method: Timer, params: {action: gather}}]\n"
	started := strings.Replace(gather, Gather, Start, 1)

	s := files{"s.yaml": "steps:\n- sleep: 1s\n" + gather}.mustLoad(t, Options{})
	g.Expect(s.Warnings).To(ContainElement(ContainSubstring("gather of Timer is left out")))

	s = files{"s.yaml": "steps:\n" + started + gather}.mustLoad(t, Options{})
	g.Expect(s.Warnings).To(BeEmpty())
	g.Expect(s.Steps).To(And(HaveLen(2), HaveEach(HaveField("Calls", HaveLen(1)))))

	for _, text := range []string{strict + "steps:\n" + gather, "steps:\n" + strings.Replace(gather, "params", "expect: [valid > 0], params", 1)} {
		_, err := files{"s.yaml": text}.load(t, Options{})
		g.Expect(err).To(MatchError(ContainSubstring("no earlier step has started")))
	}
}

func TestAPartOfAValueStaysTextInAModule(t *testing.T) {
	t.Parallel()
	s := files{
		"s.yaml": strict + "steps:\n- module:\n    path: m.yaml\n    params:\n      P: {{slice .V 1}}\n",
		"m.yaml": "steps:\n- sleep: 1s\n  name: {{.P}}\n",
	}.mustLoad(t, Options{Set: []string{"V=ab\n- sleep: 2s"}})
	NewWithT(t).Expect(s.Steps).To(ConsistOf(HaveField("Name", "b\n- sleep: 2s")))
}
