package framework_test

import (
	"net/http"
	"path"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
)

// No test writes LimitRanges, so the kind is idle. Its cache may then stand still, so that no bookmark comes, and the hub
// asks for the server's version with a list of one name. The hub's own tests count those lists on a fake clock.
func TestAnIdleWatchNeverListsItsObjectsAgain(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	var watches, lists atomic.Int64
	env := r.newEnv(faultproxy.Before(r.direct, func(request *http.Request) error {
		query := request.URL.Query()
		switch {
		case query.Has("watch"):
			watches.Add(1)
		case path.Base(request.URL.Path) == "limitranges" && query.Get("limit") != "1":
			lists.Add(1)
		}
		return nil
	}))
	watcher := observe(env, framework.NewView(func(*corev1.LimitRange) string { return "" }), r.query())
	r.must(watcher.start(r.ctx))
	g.Eventually(watches.Load).WithContext(r.ctx).Should(BeNumerically(">=", 3), "the watch itself, and two that tested its silence")
	g.Expect(lists.Load()).To(BeEquivalentTo(1))
	g.Expect(watcher.health().Spells).To(BeEmpty())
}

// No other test reads PodTemplates, as that would move their cache on.
func TestASpellEndsWhenTheKindsLastChangeIsNotSelected(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	var cut atomic.Bool
	var resumed atomic.Int64
	env := r.newEnv(faultproxy.Before(r.proxy.Config(), func(request *http.Request) (err error) {
		if request.URL.Query().Has("watch") && cut.Load() && resumed.Add(1) == 1 {
			_, err = typedcorev1.NewForConfigOrDie(r.direct).PodTemplates(r.namespace).Create(r.ctx, &corev1.PodTemplate{
				ObjectMeta: metav1.ObjectMeta{Name: "not-selected"},
				Template:   corev1.PodTemplateSpec{Spec: testobjects.Pod(r.namespace, "").Spec},
			}, metav1.CreateOptions{})
			time.Sleep(100 * time.Millisecond) // for the cache to have it
		}
		return err
	}))
	watcher := observe(env, framework.NewView(func(*corev1.PodTemplate) string { return "" }), r.query())
	r.must(watcher.start(r.ctx))
	r.create("moves-the-version-on", "")
	r.must(watcher.proveHistory(r.ctx))

	cut.Store(true)
	r.proxy.CutWatches()
	g.Eventually(watcher.health).WithContext(r.ctx).Should(And(HaveField("Spells", Not(BeEmpty())), HaveField("Behind", false)))
	g.Expect(watcher.health().Spells).To(HaveEach(HaveField("Lossy", false)))
	g.Expect(resumed.Load()).To(BeNumerically("<", 8), "left alone, the cache moves on once a minute, which is 20 short watches")
}

func TestA403FromAServerThatIsStartingIsRiddenOut(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	watcher := r.watch()
	r.proxy.Refuse(http.StatusForbidden, 5)
	r.proxy.CutWatches()
	r.create("a", "1")
	r.must(watcher.catchUp(r.ctx))
	g.Expect(watcher.changes()).To(Equal([]string{"+a=1"}))
}

func TestAPanicInAHandlerOrAViewEndsOnlyItsLoop(t *testing.T) {
	r, g := newRig(t), NewWithT(t)
	healthy, inHandler := r.watch(), observe(r.env, values, r.query())
	inHandler.onChange = func(fold.Change[string]) { panic("in the handler") }
	r.must(inHandler.start(r.ctx))
	inView := observe(r.env, framework.NewView(func(*corev1.ConfigMap) string { panic("in the view") }), r.query())
	r.must(inView.start(r.ctx))
	r.create("a", "1")
	g.Expect(inHandler.catchUp(r.ctx)).To(MatchError("panic: in the handler"))
	g.Expect(inView.catchUp(r.ctx)).To(MatchError("panic: in the view"))
	g.Expect(healthy.catchUp(r.ctx)).To(Succeed())
}
