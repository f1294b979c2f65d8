package apiproxy

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httputil"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll/plimsoll/internal/kube"
)

// wouldChange finds out whether the server would take a write and change something, without making the write.
// Where it cannot tell, the answer is yes.
func (p *Proxy) wouldChange(r *http.Request, req *request) bool {
	switch req.Verb {
	case "deletecollection":
		return true
	case "delete":
		current, code := p.readObject(r)
		_, isGoing, _ := unstructured.NestedString(current, "metadata", "deletionTimestamp")
		return code != http.StatusNotFound && !isGoing
	}
	dryRun := r.Clone(r.Context())
	dryRun.Body = io.NopCloser(bytes.NewReader(req.sent.data))
	query := dryRun.URL.Query()
	query.Set("dryRun", "All")
	dryRun.URL.RawQuery = query.Encode()
	result, code := p.ask(dryRun)
	if code != http.StatusOK {
		isRefused := code > http.StatusBadRequest && code < http.StatusInternalServerError // 400 may be a webhook that takes no dry runs
		return !isRefused
	}
	current, _ := p.readObject(r)
	return !reflect.DeepEqual(current, result)
}

// readObject reads the object that a request is about.
func (p *Proxy) readObject(r *http.Request) (object map[string]any, code int) {
	get := r.Clone(r.Context())
	get.Method, get.Body, get.ContentLength = http.MethodGet, nil, 0
	get.URL.RawQuery = ""
	if requestOf(r).subresource() == "status" { // the right to read the object is the more common
		get.URL.Path, get.URL.RawPath = strings.TrimSuffix(get.URL.Path, "/status"), ""
	}
	return p.ask(get)
}

// ask sends a request of the proxy's own with the process's rights. The object has no managedFields, in which a dry run renews times.
func (p *Proxy) ask(r *http.Request) (object map[string]any, code int) {
	r.RequestURI = ""
	r.Header.Set("Accept", kube.JSON)
	p.forward.Rewrite(&httputil.ProxyRequest{In: r, Out: r})
	response, err := p.upstream.plain.RoundTrip(r)
	if err != nil {
		return nil, 0
	}
	defer response.Body.Close()
	_ = json.NewDecoder(response.Body).Decode(&object) // what cannot be read equals nothing that can
	unstructured.RemoveNestedField(object, "metadata", "managedFields")
	return object, response.StatusCode
}
