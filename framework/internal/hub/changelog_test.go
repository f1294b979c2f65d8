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

type changeLogFunc func(ctx context.Context, after, upTo uint64) ([][]byte, error)

func (f changeLogFunc) Changed(ctx context.Context, _ *kube.Resource, _ string, after, upTo uint64) ([][]byte, error) {
	return f(ctx, after, upTo)
}

// logOf has changes between the versions 5 and 9.
func logOf(objects ...string) changeLogFunc {
	return func(_ context.Context, after, upTo uint64) (changed [][]byte, err error) {
		if after != 5 || upTo != 9 {
			return nil, errors.New("other versions")
		}
		for _, object := range objects {
			changed = append(changed, []byte(object))
		}
		return changed, nil
	}
}

func TestAProofNeedsABookmarkUnlessTheChangeLogShowsNoEvent(t *testing.T) {
	const (
		bookmarkTime = shortWatch - 2*time.Second
		selected     = `{"apiVersion": "v1", "metadata": {"name": "a", "labels": {"app": "web"}}}`
		other        = `{"apiVersion": "v1", "metadata": {"name": "a", "labels": {"app": "db"}}}`
	)
	for name, c := range map[string]struct {
		log  changeLogFunc
		took time.Duration
	}{
		"no change":           {logOf(), 0},
		"another's change":    {logOf(other, other), 0},
		"it came and went":    {logOf(other, selected, other), bookmarkTime},
		"another API version": {logOf(`{"apiVersion": "v2", "metadata": {"name": "a"}}`), bookmarkTime},
		"an encrypted object": {logOf("k8s:enc:aescbc:v1:"), bookmarkTime},
		"an error":            {func(context.Context, uint64, uint64) ([][]byte, error) { return nil, errors.New("compacted") }, bookmarkTime},
		"no answer": {func(ctx context.Context, _, _ uint64) ([][]byte, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}, changeLogTimeout + bookmarkTime},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := NewWithT(t)
				server := &fakeServer{changeLog: c.log}
				server.watch = func(ctx context.Context, _ int64, events io.Writer) { sendBookmark(ctx, events, server.version.Load) }
				h, key := server.connect(t, 5), podKey()
				key.LabelSelector = "app=web"
				sub := h.Subscribe(h.NewLoop(), key, func(Event) {})
				g.Expect(sub.Sync(t.Context())).To(Succeed())
				time.Sleep(time.Second)
				server.version.Store(9)
				mark, err := sub.CatchUp(t.Context())
				g.Expect(err).NotTo(HaveOccurred())

				began := time.Now()
				g.Expect(sub.Prove(t.Context(), mark)).To(Succeed())
				g.Expect(time.Since(began)).To(Equal(c.took))
				synctest.Wait() // the reflector ends the wait before it has finished with the bookmark
				g.Expect(sub.stream.feed.(*reflector).lastCurrent()).To(BeTemporally(">=", began), "a later gap cannot begin before the proof")
			})
		})
	}
}
