package existing_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/existing"
	"github.com/plimsoll/plimsoll/framework/clusters/kubeconfig"
	"github.com/plimsoll/plimsoll/measurements/leases"
	"github.com/plimsoll/plimsoll/reports"
)

func TestAListIsMergedAsKubectlDoes(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.Mkdir("sub", 0o700))
	for name, text := range map[string]string{
		"a":          "{current-context: one, contexts: [{name: one, context: {cluster: c, user: u}}], users: [{name: u, user: {token: first}}]}",
		"sub/b":      "{current-context: other, users: [{name: u, user: {token: second}}], clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1', certificate-authority: ca.crt}}]}",
		"sub/ca.crt": "beside b",
		"empty":      "",
		"broken":     "{",
	} {
		check(t, os.WriteFile(name, []byte(text), 0o600))
	}
	list := func(files string) string { return strings.ReplaceAll(files, ":", string(filepath.ListSeparator)) }
	for _, name := range []string{list("a:sub/b"), list(":empty:absent:a::sub/b:a:"), kubeconfig.Absolute(list(":a:sub/b"))} {
		config, err := kubeconfig.Load(clusters.Spec{Kubeconfig: name})
		if err != nil || config.AuthInfos["u"].Token != "first" || string(config.Clusters["c"].CertificateAuthorityData) != "beside b" {
			t.Errorf("%s: got %+v, %v", name, config, err)
		}
	}
	for files, want := range map[string]string{"absent:gone": "no such file", ":": "names no file", "a:broken": ": broken: ", "sub/b:a": `no context "other"`} {
		if _, err := kubeconfig.Load(clusters.Spec{Kubeconfig: list(files)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", files, err, want)
		}
	}
}

func idToken(expiry int64) string {
	return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, expiry)) + ".c2ln"
}

// checkOIDC puts an issuer that takes each refresh token once, and a gate that wants its ID token, before a real API server.
func checkOIDC(t *testing.T, source clusters.Cluster) {
	fresh := idToken(1 << 33)
	var used atomic.Bool
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path != "/token":
			fmt.Fprintf(w, `{"token_endpoint": "http://%s/token"}`, r.Host)
		case r.FormValue("refresh_token") != "refresh-1" || used.Swap(true):
			http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
		default:
			fmt.Fprintf(w, `{"access_token": "a", "refresh_token": "refresh-2", "id_token": %q}`, fresh)
		}
	}))
	defer issuer.Close()
	target, err := url.Parse(source.Config().Host)
	check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(source.Config())
	check(t, err)
	gate := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+fresh {
			http.Error(w, "no", http.StatusUnauthorized)
			return
		}
		r.Header.Del("Authorization")
		proxy.ServeHTTP(w, r)
	}))
	defer gate.Close()

	path := filepath.Join(t.TempDir(), "config")
	check(t, os.WriteFile(path, fmt.Appendf(nil, `{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}],
users: [{name: other, user: {token: stays}},
  {name: u, user: {auth-provider: {name: oidc, config: {idp-issuer-url: %q, client-id: me, id-token: %q, refresh-token: refresh-1}}}}]}`,
		gate.URL, issuer.URL, idToken(1)), 0o600))
	cluster, err := existing.Open(t.Context(), clusters.Spec{Kubeconfig: path}, clusters.Options{})
	check(t, err)
	env, err := framework.NewEnv(cluster.Config(), framework.EnvOptions{})
	check(t, err)
	defer env.Close()
	counter := leases.New(leases.Config{Namespace: "kube-node-lease"})
	check(t, counter.Start(t.Context(), env))
	if result, err := counter.Gather(t.Context()); err != nil || result.Verdict != reports.Pass {
		t.Errorf("a measurement gave %+v, %v", result, err)
	}
	saved, err := os.ReadFile(path)
	check(t, err)
	own, err := cluster.Kubeconfig()
	check(t, err)
	if !strings.Contains(string(saved), "refresh-2") || !strings.Contains(string(saved), "stays") || !strings.Contains(string(own), "refresh-2") {
		t.Errorf("the user's file is now:\n%s\nand that of commands:\n%s", saved, own)
	}
}
