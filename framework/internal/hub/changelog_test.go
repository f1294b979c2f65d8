package hub

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/internal/kube"
)

type changeLogFunc func(ctx context.Context, after, upTo uint64) (bool, error)

func (f changeLogFunc) Unchanged(ctx context.Context, _ *kube.Resource, _ string, after, upTo uint64) (bool, error) {
	return f(ctx, after, upTo)
}

func TestAProofNeedsABookmarkUnlessTheChangeLogShowsNoChange(t *testing.T) {
	const bookmarkTime = shortWatch - 2*time.Second
	for name, c := range map[string]struct {
		log  changeLogFunc
		took time.Duration
	}{
		"no change": {func(_ context.Context, after, upTo uint64) (bool, error) { return after == 5 && upTo == 9, nil }, 0},
		"a change":  {func(context.Context, uint64, uint64) (bool, error) { return false, nil }, bookmarkTime},
		"an error":  {func(context.Context, uint64, uint64) (bool, error) { return true, errors.New("refused") }, bookmarkTime},
		"no answer": {func(ctx context.Context, _, _ uint64) (bool, error) {
			<-ctx.Done()
			return false, ctx.Err()
		}, changeLogTimeout + bookmarkTime},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := NewWithT(t)
				server := &fakeServer{changeLog: c.log}
				server.watch = func(ctx context.Context, _ int64, events io.Writer) { sendBookmark(ctx, events, server.version.Load) }
				sub := syncedSubscription(t, server.connect(t, 5), func(Event) {})
				server.version.Store(9)
				mark, err := sub.CatchUp(t.Context())
				g.Expect(err).NotTo(HaveOccurred())

				began := time.Now()
				g.Expect(sub.Prove(t.Context(), mark)).To(Succeed())
				g.Expect(time.Since(began)).To(Equal(c.took))
			})
		})
	}
}
