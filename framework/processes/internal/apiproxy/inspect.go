package apiproxy

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
)

// Holder is the last write to a Lease. Identities are often random, so only the proxy can tell whose one is.
type Holder struct {
	Identity string
	Replica  int

	caller  *caller
	expires time.Time
}

// Holder returns the last write that the process made to a Lease, named as NAMESPACE/NAME, unless its writer has since ended.
func (p *Proxy) Holder(lease string) (Holder, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	holder, ok := p.leases[lease]
	return holder, ok && !holder.caller.dismissed.Load()
}

// Abandoned returns the holders' identities of the Leases whose last writer has ended, by NAMESPACE/NAME.
func (p *Proxy) Abandoned() map[string]string {
	p.mu.Lock()
	defer p.mu.Unlock()
	identities := map[string]string{}
	for lease, holder := range p.leases {
		if holder.caller.dismissed.Load() && holder.Identity != "" {
			identities[lease] = holder.Identity
		}
	}
	return identities
}

func (p *Proxy) noteLease(writer *caller, lease *coordinationv1.Lease) {
	name := lease.Namespace + "/" + lease.Name
	term := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	p.mu.Lock()
	defer p.mu.Unlock()
	if earlier, known := p.leases[name]; known && earlier.caller != writer {
		p.activity.note() // a new leader begins its work
	}
	p.leases[name] = Holder{ptr.Deref(lease.Spec.HolderIdentity, ""), writer.replica, writer, time.Now().Add(term)}
}

// inspect reads the two kinds of answer that Plimsoll needs whole.
func (p *Proxy) inspect(req *request, response *http.Response) error {
	kind := req.Resource + "." + req.Group
	if !req.call().Writes() || kind != "leases.coordination.k8s.io" && kind != "tokenreviews.authentication.k8s.io" {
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
		p.noteLease(req.caller, object)
	case *authenticationv1.TokenReview:
		if object.Spec.Token != p.process.ReaderToken {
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
