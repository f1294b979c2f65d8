package processes

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// patchAttempts bounds how often a patch is worked out again because the object has changed meanwhile.
const patchAttempts = 5

// redirectingTransport redirects the webhooks in a process's own writes, on their way to the API server.
//
// Many operators write their caBundle again whenever it changes. To mend such a write afterwards would fail calls in between,
// and bring on the operator's next write. Mended on its way, that next write changes nothing, and the operator comes to rest.
type redirectingTransport struct {
	set  *Set
	next http.RoundTripper
}

func (t redirectingTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t redirectingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !mayWriteWebhooks(r) || len(t.set.allServices()) == 0 {
		return t.next.RoundTrip(r)
	}
	body, err := io.ReadAll(r.Body)
	_ = r.Body.Close() // only read from
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(r.Header.Get("Content-Type"), string(types.ApplyYAMLPatchType)) {
		body = t.redirectManifest(body)
	}
	for attempt := 1; ; attempt++ {
		result := t.preview(r, body)
		isChanged := result != nil && t.set.redirect(result)
		if !isChanged {
			return t.next.RoundTrip(withBody(r, body))
		}
		response, err := t.next.RoundTrip(writeOf(r, result))
		isStale := err == nil && response.StatusCode == http.StatusConflict && r.Method == http.MethodPatch
		if !isStale || attempt == patchAttempts {
			return response, err
		}
		_ = response.Body.Close() // not needed
	}
}

func mayWriteWebhooks(r *http.Request) bool {
	var collection string
	switch r.Method {
	case http.MethodPost:
		collection = r.URL.Path
	case http.MethodPut, http.MethodPatch:
		collection = path.Dir(r.URL.Path)
	default:
		return false
	}
	isWritten := func(kind webhookKind) bool {
		return path.Base(collection) == kind.Resource && collection == path.Join("/apis", kind.Group, kind.Version, kind.Resource)
	}
	return slices.ContainsFunc(webhookKinds(), isWritten) && r.Body != nil && !r.URL.Query().Has("dryRun")
}

// redirectManifest rewrites the body of a server-side apply, whose Service the server would otherwise add to the live URL.
func (t redirectingTransport) redirectManifest(body []byte) []byte {
	var manifest unstructured.Unstructured
	if err := yaml.Unmarshal(body, &manifest); err != nil {
		return body // the API server will say what is wrong with it
	}
	t.set.redirect(&manifest)
	body, _ = manifest.MarshalJSON() // it was decoded from JSON
	return body
}

// preview returns the object as a write would leave it, or nil if the write would fail.
// A dry run tells that for every encoding and every kind of patch.
func (t redirectingTransport) preview(r *http.Request, body []byte) *unstructured.Unstructured {
	dryRun := withBody(r, body)
	query := dryRun.URL.Query()
	query.Set("dryRun", metav1.DryRunAll)
	dryRun.URL.RawQuery = query.Encode()
	dryRun.Header.Set("Accept", runtime.ContentTypeJSON)
	dryRun.Header.Del("Accept-Encoding")
	response, err := t.next.RoundTrip(dryRun)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	var result unstructured.Unstructured
	err = json.NewDecoder(response.Body).Decode(&result)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		return nil
	}
	return &result
}

// writeOf returns a request that leaves the object as given. It has the verb of r, so it needs no other right.
func writeOf(r *http.Request, object *unstructured.Unstructured) *http.Request {
	object.SetManagedFields(nil) // the server then works them out from what really changes
	var content any = object
	contentType := runtime.ContentTypeJSON
	if r.Method == http.MethodPatch {
		var operations []map[string]any
		for field, value := range object.Object {
			operations = append(operations, map[string]any{"op": "add", "path": "/" + field, "value": value})
		}
		content, contentType = operations, string(types.JSONPatchType)
	}
	body, _ := json.Marshal(content) // it was decoded from JSON
	write := withBody(r, body)
	write.Header.Set("Content-Type", contentType)
	query := write.URL.Query()
	query.Del("force") // only an apply may have it
	write.URL.RawQuery = query.Encode()
	return write
}

func withBody(r *http.Request, body []byte) *http.Request {
	r = r.Clone(r.Context())
	r.Body, r.ContentLength, r.GetBody = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	return r
}
