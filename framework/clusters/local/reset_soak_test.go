//go:build soak && unix

package local_test

import (
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

// Each reset meets the controllers at another moment of their work. Some of them act on what they have seen only a second later.
func TestSoakNothingStirsAfterAReset(t *testing.T) {
	const rounds, lateReaction = 20, 1500 * time.Millisecond
	g, ctx, cluster := NewWithT(t), t.Context(), testcluster.New(t, clusters.Spec{Nodes: 1})
	resetter, api := cluster.(clusters.Resetter), newJSONAPI(t, cluster)
	makeWhatIsChanged(api)
	must(resetter.Mark(ctx))(t)
	marked, random := api.everything(), rand.New(rand.NewPCG(1, 1))
	for range rounds {
		changeAllSorts(api)
		time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
		began := time.Now()
		revision := must(resetter.Reset(ctx))(t)
		t.Log("the reset took", time.Since(began))
		time.Sleep(lateReaction)
		changes, _, err := resetter.Changes(ctx, revision)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(changes).NotTo(ContainElement(HaveField("Kind", Not(Equal("Event")))))
	}
	g.Expect(api.everything()).To(BeComparableTo(marked))
}
