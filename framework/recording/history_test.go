package recording

import (
	"bytes"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework/internal/journalfile"
	"github.com/plimsoll/plimsoll/reports"
)

func TestAHistoryLeavesOutChangesOfAStreamThatIsNotOpen(t *testing.T) {
	g := NewWithT(t)
	pod := func(name string, owners ...metav1.OwnerReference) []byte {
		data, err := (&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: "owner", OwnerReferences: owners}}).Marshal()
		g.Expect(err).NotTo(HaveOccurred())
		return data
	}
	var file bytes.Buffer
	writer, err := journalfile.NewWriter(&file, DefaultLimit, nil)
	g.Expect(err).NotTo(HaveOccurred())
	for _, e := range []journalfile.Entry{
		{Kind: journalfile.Opened, Data: []byte(`{"APIVersion": "v1", "Kind": "Pod"}`)},
		{Kind: journalfile.Put, Flags: journalfile.Protobuf, Data: pod("web")},
		{Kind: journalfile.Closed},
		{Kind: journalfile.Put, Flags: journalfile.Protobuf, Data: pod("child", metav1.OwnerReference{UID: "owner"})},
	} {
		e.ID, e.At = 1, time.Unix(1, 0)
		writer.Add(e)
	}
	g.Expect(writer.Close()).To(Succeed())

	histories, err := Histories(t.Context(), &file, &reports.Report{}, Inquiry{Objects: []reports.Object{{Kind: "Pod", Name: "web"}}, Children: true})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(histories).To(HaveExactElements(HaveField("Entries", HaveExactElements(HaveField("Text", "created")))))
}
