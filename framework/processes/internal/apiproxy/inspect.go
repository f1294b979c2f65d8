package apiproxy

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
)

// Holder is the last write to a Lease. Identities are often random, so only the proxy can tell whose one is.
type Holder struct {
	Identity string
	Replica  int

	caller *caller
}

// Holder returns the last write that the process made to a Lease, named as NAMESPACE/NAME, unless its writer has since ended.
func (p *Proxy) Holder(lease string) (Holder, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	holder, ok := p.leases[lease]
	return holder, ok && !holder.caller.dismissed.Load()
}

// inspect reads the two kinds of answer that matter to Plimsoll itself. All others stream through unread.
func (p *Proxy) inspect(req *request, response *http.Response) error {
	kind := req.Resource + "." + req.group
	if !req.Writes() || kind != "leases.coordination.k8s.io" && kind != "tokenreviews.authentication.k8s.io" {
		return nil
	}
	body, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	if err != nil {
		return err
	}
	object, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil) // what cannot be read is passed on as it is
	switch object := object.(type) {
	case *coordinationv1.Lease:
		p.mu.Lock()
		p.leases[object.Namespace+"/"+object.Name] = Holder{ptr.Deref(object.Spec.HolderIdentity, ""), req.caller.replica, req.caller}
		p.mu.Unlock()
	case *authenticationv1.TokenReview:
		if object.Spec.Token != p.readerToken {
			break
		}
		// A guarded metrics port then admits Plimsoll with no account made for it, and is shown no token that the cluster would take.
		object.Status = authenticationv1.TokenReviewStatus{
			Authenticated: true, Audiences: object.Spec.Audiences,
			User: authenticationv1.UserInfo{Username: "plimsoll", Groups: []string{"system:masters"}},
		}
		object.SetGroupVersionKind(authenticationv1.SchemeGroupVersion.WithKind("TokenReview"))
		body, err = json.Marshal(object)
		if err != nil {
			return err
		}
		response.Header.Set("Content-Type", "application/json")
		response.Header.Del("Content-Length")
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}
