package protofield_test

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/internal/protofield"
)

func TestFieldsAgreeWithGeneratedCode(t *testing.T) {
	t.Parallel()
	const metadata, name, namespace, generation, labels = 1, 1, 3, 7, 11
	g := NewWithT(t)
	object := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: "shop", Generation: 300}}
	message, err := object.Marshal()
	g.Expect(err).NotTo(HaveOccurred())
	meta := protofield.Bytes(message, metadata)

	g.Expect(protofield.Bytes(message, metadata, namespace)).To(BeEquivalentTo("shop"))
	g.Expect(protofield.Int(meta, generation)).To(BeEquivalentTo(300))
	g.Expect(protofield.Bytes(message, metadata, labels, 1)).To(BeNil(), "absent")
	g.Expect(protofield.Bytes(meta, generation)).To(BeNil(), "of another type")
	g.Expect(protofield.Int(meta, name)).To(BeZero(), "of another type")
	g.Expect(protofield.Bytes(message[:len(message)-1], metadata)).To(BeNil(), "cut short")

	edited := protofield.AppendWithout(nil, meta, namespace)
	edited = protofield.AppendInt(edited, generation, 5)
	var decoded metav1.PartialObjectMetadata
	g.Expect(decoded.Unmarshal(protofield.AppendBytes(nil, metadata, edited))).To(Succeed())
	g.Expect(decoded.ObjectMeta).To(Equal(metav1.ObjectMeta{Name: "web", Generation: 5}))
}
