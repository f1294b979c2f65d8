package hub

import (
	"bytes"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/plimsoll/plimsoll/framework/internal/journalfile"
)

// A feed that is stopped may still be in the middle of an event or a list.
func TestNothingOfAStreamIsRecordedAfterItsEnd(t *testing.T) {
	g := NewWithT(t)
	var file bytes.Buffer
	writer, err := journalfile.NewWriter(&file, 1<<20, nil)
	g.Expect(err).NotTo(HaveOccurred())
	h := NewManual(NewJournal(nil), func(*Stream) Feed { return idleFeed{} }, func(*Loop) {})
	defer h.Close()
	h.Journal().Record(writer)
	loop := h.NewLoop()
	stream := h.Subscribe(loop, Key{View: &View{New: func() runtime.Object { return &corev1.Pod{} }}}, func(Event) {}).stream
	early, late := Record{Identity: Identity{Name: "early"}}, Record{Identity: Identity{Name: "late"}}
	stream.Put(early, time.Now(), time.Time{})

	loop.Close()
	stream.Put(late, time.Now(), time.Time{})
	stream.Delete(early, time.Now(), time.Time{})
	stream.Replace([]Record{early}, "9", time.Now())
	stream.Requested(Request{})
	stream.Ready(true)

	g.Expect(writer.Close()).To(Succeed())
	var kinds []journalfile.Kind
	g.Expect(journalfile.Read(&file, func(e journalfile.Entry) error {
		if e.ID == stream.id {
			kinds = append(kinds, e.Kind)
		}
		return nil
	})).To(Succeed())
	g.Expect(kinds).To(Equal([]journalfile.Kind{journalfile.Opened, journalfile.Attached, journalfile.Put, journalfile.State, journalfile.Closed}))
}

// A handler may subscribe between the turn that records a close and the close itself.
func TestASubscriptionThatIsNotRepeatedLosesOnlyAnOpenLoop(t *testing.T) {
	for _, closed := range []bool{false, true} {
		g, player := NewWithT(t), NewPlayer()
		loop := player.Hub("").NewLoop()
		if player.Assign(loop, 1); closed {
			loop.Close()
		}
		g.Expect(player.Play(journalfile.Entry{Kind: journalfile.Opened, ID: 2, Data: []byte(`{"APIVersion": "v1", "Kind": "Pod"}`)})).To(Succeed())
		g.Expect(player.Play(journalfile.Entry{Kind: journalfile.Attached, ID: 2, Data: []byte(`{"Loop": 1}`)})).To(Succeed())
		g.Expect(loop.Lost() == nil).To(Equal(closed))
	}
}
