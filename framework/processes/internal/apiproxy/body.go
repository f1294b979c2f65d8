package apiproxy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/cbor/direct"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/internal/kube"
)

const (
	// largestBody is above the API server's limit on a request. The rest of a larger body passes unread.
	largestBody = 4 << 20
	// protobufPrefix begins the envelope of an object.
	protobufPrefix = "k8s\x00"
)

// body is the start of a request's or a reply's body.
type body struct {
	data      []byte
	mediaType string
}

// peek reads a body, and leaves it to be read again.
func peek(stream *io.ReadCloser, header http.Header) body {
	data, _ := io.ReadAll(io.LimitReader(*stream, largestBody)) // whoever reads on gets the error again
	*stream = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(data), *stream), *stream}
	return body{data, mediaTypeOf(header)}
}

func mediaTypeOf(header http.Header) string {
	mediaType, _, _ := strings.Cut(header.Get("Content-Type"), ";")
	return mediaType
}

// decode leaves out what it cannot read. The server refuses such a request, which then counts as a write that failed.
func (b body) decode(into runtime.Object) {
	isJSON := bytes.HasPrefix(b.data, []byte("{")) // as most bodies are that call themselves YAML
	switch {
	case strings.HasSuffix(b.mediaType, "yaml") && !isJSON:
		_ = yaml.Unmarshal(b.data, into)
	case strings.HasSuffix(b.mediaType, "cbor"):
		_ = direct.Unmarshal(b.data, into)
	default:
		_ = kube.Decode(b.data, into)
	}
}

func (b body) metadata() *metav1.PartialObjectMetadata {
	var object metav1.PartialObjectMetadata
	wrapped, isProtobuf := bytes.CutPrefix(b.data, []byte(protobufPrefix))
	if !isProtobuf {
		b.decode(&object)
		return &object
	}
	var envelope runtime.Unknown
	_ = envelope.Unmarshal(wrapped)
	_ = object.Unmarshal(envelope.Raw)
	object.Kind = envelope.Kind
	return &object
}

// Body returns what a write sent, as JSON. It is nil for any other request, for a recorded one, and for a body that cannot be read.
func (r Request) Body() json.RawMessage {
	if r.sent == nil {
		return nil
	}
	if !bytes.HasPrefix(r.sent.data, []byte(protobufPrefix)) {
		data, _ := utilyaml.ToJSON(r.sent.data)
		return data
	}
	object, _, err := scheme.Codecs.UniversalDeserializer().Decode(r.sent.data, nil, nil)
	if err != nil {
		return nil
	}
	data, _ := json.Marshal(object) // it is of a built-in kind
	return data
}

// readBody notes what the body of a write says. The options of a deletion are its body, and its query only if it has no body.
// An eviction may ask for a dry run in both.
func (r *request) readBody(b body) {
	r.sent = &b
	switch {
	case len(b.data) == 0:
	case r.Verb == "delete" || r.Verb == "deletecollection":
		var options metav1.DeleteOptions
		b.decode(&options)
		r.DryRun = len(options.DryRun) > 0
		r.Conditional = options.Preconditions != nil && options.Preconditions.ResourceVersion != nil
	case r.Resource == "pods/eviction":
		var eviction policyv1.Eviction
		b.decode(&eviction)
		r.DryRun = r.DryRun || eviction.DeleteOptions != nil && len(eviction.DeleteOptions.DryRun) > 0
	default:
		object := b.metadata()
		r.describe(object)
		r.Conditional = r.Verb != "create" && object.ResourceVersion != ""
		r.precondition = object.ResourceVersion
	}
}

// describe fills in what the request does not yet know of its object.
func (r *request) describe(object *metav1.PartialObjectMetadata) {
	isOtherKind := object.Kind == "PartialObjectMetadata" || r.subresource() != "" && r.subresource() != "status"
	if !isOtherKind {
		r.Kind = cmp.Or(r.Kind, object.Kind)
	}
	r.Name = cmp.Or(r.Name, object.Name)
	r.LeaderLock = kube.IsLeaderLock(object.ObjectMeta)
	r.GenerateName = cmp.Or(r.GenerateName, object.GenerateName)
	for i, owner := range object.OwnerReferences {
		if i == 0 || ptr.Deref(owner.Controller, false) {
			r.Owner = Owner{Kind: owner.Kind, Name: owner.Name, UID: owner.UID}
		}
	}
}

// readReply notes what the server's acceptance of a write says.
func (r *request) readReply(b body) {
	r.Taken = true
	if r.Verb == "deletecollection" {
		var deleted metav1.PartialObjectMetadataList
		b.decode(&deleted)
		r.Changed = len(deleted.Items) > 0 || deleted.ResourceVersion == ""
		return
	}
	object := b.metadata()
	if object.Kind == "Status" {
		r.Changed = true
		return
	}
	r.describe(object)
	r.UID, r.ResourceVersion = object.UID, object.ResourceVersion
	r.Changed = r.Verb == "create" || r.hasRemoved(object) || r.isNewVersion(object.ResourceVersion)
}

// hasRemoved reports whether the object is gone. The reply may then have its old version, as when its last finalizer is taken off.
func (r *request) hasRemoved(object *metav1.PartialObjectMetadata) bool {
	if object.DeletionTimestamp == nil {
		return r.Verb == "delete"
	}
	return len(object.Finalizers) == 0 && ptr.Deref(object.DeletionGracePeriodSeconds, 0) == 0
}

// isNewVersion relies on this: a write that changes nothing is answered with the version that the object had.
func (r *request) isNewVersion(version string) bool {
	if r.precondition != "" {
		return version != r.precondition
	}
	number := versionNumber(version)
	return number == 0 || number > r.knownVersion
}

// versionNumber is 0 for a resource version that cannot be compared.
func versionNumber(version string) uint64 {
	number, err := strconv.ParseUint(version, 10, 64)
	if err != nil {
		return 0
	}
	return number
}

// readRefusal notes why a request was refused.
func (r *request) readRefusal(b body) {
	var status metav1.Status
	b.decode(&status)
	r.noteRefusal(status)
}

func (r *request) noteRefusal(status metav1.Status) {
	r.Reason = string(status.Reason)
	mayQuoteValues := r.Writes() && r.Group == "" && (r.Resource == "secrets" || r.Resource == "configmaps")
	if !mayQuoteValues {
		r.Message = status.Message
	}
}
