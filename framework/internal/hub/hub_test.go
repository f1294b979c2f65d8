package hub

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll/plimsoll/reports"
)

func TestMaskKeepsOnlyDeclaredFields(t *testing.T) {
	g := NewWithT(t)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Labels: map[string]string{"app": "web"}, Annotations: map[string]string{"a": "b"}},
		Spec: corev1.PodSpec{NodeName: "n", Hostname: "h", Volumes: []corev1.Volume{
			{Name: "v", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: string(make([]byte, 70000))}}},
		}},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: "Ready", Message: "m"}, {Type: "Other"}}},
	}
	m, err := newMask(reflect.TypeOf(pod), []string{"metadata.labels", "spec.nodeName", "spec.volumes.hostPath", "status.conditions.type"})
	g.Expect(err).NotTo(HaveOccurred())
	whole, _ := pod.Marshal()
	masked, err := m.apply(nil, whole)
	g.Expect(err).NotTo(HaveOccurred())

	var got corev1.Pod
	g.Expect(got.Unmarshal(masked)).To(Succeed())
	pod.Annotations, pod.Spec.Hostname, pod.Spec.Volumes[0].Name, pod.Status.Conditions[0].Message = nil, "", "", ""
	g.Expect(&got).To(Equal(pod))

	_, err = m.apply(nil, whole[:len(whole)-3])
	g.Expect(err).To(MatchError(errBadProtobuf))
}

// A list that is cut short must never look like a shorter list.
func TestTruncatedListIsAnError(t *testing.T) {
	g := NewWithT(t)
	list := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "9"}, Items: make([]corev1.Pod, 3)}
	var encoded bytes.Buffer
	g.Expect(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(list, &encoded)).To(Succeed())
	const trailer = 4 // two empty fields of the envelope, after the list
	for isProtobuf, body := range map[bool][]byte{
		true:  encoded.Bytes()[:encoded.Len()-trailer],
		false: []byte(`{"items":[{},{},{}],"kind":"PodList","metadata":{"resourceVersion":"9"}}`),
	} {
		items := 0
		count := func(payload) error { items++; return nil }
		g.Expect(newReply(bytes.NewReader(body), isProtobuf).eachItem(count)).To(Equal("9"))
		g.Expect(items).To(Equal(3))
		for size := range len(body) {
			_, err := newReply(bytes.NewReader(body[:size]), isProtobuf).eachItem(count)
			g.Expect(err).To(And(HaveOccurred(), Not(MatchError(io.EOF))), "at %d bytes", size)
		}
	}
}

type idleFeed struct{}

func (idleFeed) CatchUp(context.Context) (Mark, error) { return Mark{}, nil }
func (idleFeed) Prove(context.Context, Mark) error     { return nil }
func (idleFeed) Stop()                                 {}

func TestOverflowIsALossySpellWithTheRightEndState(t *testing.T) {
	g := NewWithT(t)
	h := NewManual(NewJournal(nil), func(*Stream) Feed { return idleFeed{} }, func(*Loop) {})
	defer h.Close()
	loop := h.NewLoop()
	loop.queueLimit = 10
	seen := map[string]Record{}
	sub := h.Subscribe(loop, Key{View: &View{New: func() runtime.Object { return &corev1.Pod{} }}}, func(e Event) {
		if old, ok := e.Old.(Record); ok {
			g.Expect(seen[old.Name]).To(Equal(old), "Old is what the handler saw last")
			delete(seen, old.Name)
		}
		if next, ok := e.New.(Record); ok {
			g.Expect(seen).NotTo(HaveKey(next.Name))
			seen[next.Name] = next
		}
	})

	random, truth := rand.New(rand.NewPCG(1, 2)), map[string]Record{}
	for version := 1; version <= 5000; version++ {
		name := strconv.Itoa(random.IntN(30))
		r := Record{Identity: Identity{Name: name, UID: truth[name].UID}, ResourceVersion: strconv.Itoa(version)}
		if r.UID == "" {
			r.UID = types.UID(r.ResourceVersion)
		}
		if random.IntN(3) == 0 {
			delete(truth, name)
			sub.stream.Delete(r, time.Now(), time.Time{})
		} else {
			truth[name], r.Value = r, r
			sub.stream.Put(r, time.Now(), time.Time{})
		}
		g.Expect(len(loop.queue)).To(BeNumerically("<=", loop.queueLimit+1))
		if version%500 == 0 {
			loop.Do(func() { g.Expect(seen).To(Equal(truth)) })
		}
	}
	g.Expect(sub.Health().Spells).To(And(HaveLen(10), HaveEach(And(HaveField("Cause", overflow), HaveField("Lossy", true)))))
}

func TestDigestTellsApartVersionsWithEqualSums(t *testing.T) {
	seen := map[digest]bool{}
	for a := 1000; a < 1300; a++ {
		for b := a + 1; b < 1300; b++ {
			var d digest
			d.add(fingerprint(strconv.Itoa(a)))
			d.add(fingerprint(strconv.Itoa(b)))
			if seen[d] {
				t.Fatalf("versions %d and %d collide with another pair", a, b)
			}
			seen[d] = true
		}
	}
}

func TestFullSpellListStillCoversEverySpell(t *testing.T) {
	g, start := NewWithT(t), time.Unix(0, 0)
	var list spells
	for i := range 1000 {
		list.add(reports.BlindSpell{Started: start.Add(time.Duration(i) * time.Minute), Seconds: 1, Lossy: i == 700})
	}
	g.Expect(list).To(HaveLen(maxSpells))
	last := list[maxSpells-1]
	g.Expect(last.Lossy).To(BeTrue())
	g.Expect(last.Started.Sub(start).Seconds() + last.Seconds).To(Equal(999*60 + 1.0))
}

func TestStarvationPutsArrivalTimesInDoubt(t *testing.T) {
	g, start := NewWithT(t), time.Unix(100, 0)
	at := func(ms int) time.Time { return start.Add(time.Duration(ms) * time.Millisecond) }
	var s starvation
	s.beat(at(0))
	g.Expect(s.beat(at(100))).To(BeZero())
	g.Expect(s.earliest(at(150))).To(Equal(at(150)))
	g.Expect(s.earliest(at(2000))).To(Equal(at(100)), "the reader may run before the pulse")
	g.Expect(s.beat(at(2001))).To(Equal(at(100)))
	g.Expect(s.earliest(at(2050))).To(Equal(at(100)), "what piled up is still being read")
	s.beat(at(2200))
	g.Expect(s.earliest(at(2300))).To(Equal(at(2300)))
}
