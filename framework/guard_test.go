package framework_test

import (
	"net/http"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework"
)

func TestIdleWatchingCostsNoLists(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	rec := r.watch()
	count := func(verb string) int {
		return len(slices.DeleteFunc(slices.Clone(rec.calls), func(c framework.Call) bool { return c.Verb != verb }))
	}
	r.must(rec.Wait(r.ctx, func() bool { return count("watch") == 3 })) // the watch itself, and two that tested its silence
	rec.Do(func() { g.Expect(count("list")).To(Equal(1)) })
	g.Expect(rec.sight().Spells).To(BeEmpty())
}

func TestA403FromAServerThatIsStartingIsRiddenOut(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	rec := r.watch()
	r.proxy.Refuse(http.StatusForbidden, 5)
	r.proxy.CutWatches()
	r.create("a", "1")
	r.must(rec.CatchUp(r.ctx, framework.State))
	g.Expect(rec.changes()).To(Equal([]string{"+a=1"}))
}

func TestAPanicInAHandlerOrAViewEndsOnlyItsLoop(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	healthy, inHandler, inView := r.watch(), r.env.NewLoop(), r.env.NewLoop()
	framework.Watch(inHandler, values, r.query(), func(framework.Event[string]) { panic("in the handler") })
	framework.Watch(inView, framework.NewView(func(*corev1.ConfigMap) string { panic("in the view") }), r.query(), func(framework.Event[string]) {})
	r.create("a", "1")
	g.Expect(inHandler.CatchUp(r.ctx, framework.State)).To(MatchError("panic: in the handler"))
	g.Expect(inView.CatchUp(r.ctx, framework.State)).To(MatchError("panic: in the view"))
	g.Expect(healthy.CatchUp(r.ctx, framework.State)).To(Succeed())
}
