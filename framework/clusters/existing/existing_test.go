package existing_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/existing"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestARealCluster(t *testing.T) {
	source := testcluster.New(t, clusters.Spec{Nodes: 2})
	rest := source.Config()
	for name, taints := range map[string][]corev1.Taint{"machine": nil, "boss": {{Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"}}} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{Taints: taints}}
		_, err := corev1client.NewForConfigOrDie(rest).Nodes().Create(t.Context(), node, metav1.CreateOptions{})
		check(t, err)
	}
	dir := t.TempDir()
	path := filepath.Join(dir, "config")
	check(t, os.WriteFile(filepath.Join(dir, "ca.crt"), rest.CAData, 0o600))
	check(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"it": {Server: rest.Host, CertificateAuthority: "ca.crt"}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{
			"admin":    {ClientCertificateData: rest.CertData, ClientKeyData: rest.KeyData},
			"guest":    {ClientCertificateData: rest.CertData, ClientKeyData: rest.KeyData, Impersonate: "guest"},
			"stranger": {Token: "expired-token"},
		},
		Contexts: map[string]*clientcmdapi.Context{
			"admin": {Cluster: "it", AuthInfo: "admin"}, "guest": {Cluster: "it", AuthInfo: "guest"}, "stranger": {Cluster: "it", AuthInfo: "stranger"},
		},
		CurrentContext: "stranger",
	}, path))
	before, err := os.ReadFile(path)
	check(t, err)
	t.Setenv("KUBECONFIG", path)

	for _, spec := range []clusters.Spec{{Kubeconfig: path, Context: "admin"}, {Context: "admin"}} {
		cluster, err := existing.Open(t.Context(), spec, clusters.Options{})
		check(t, err)
		want := reports.Cluster{Name: "main", Provider: "existing", KubernetesVersion: source.Info().KubernetesVersion, Nodes: 3, SimulatedNodes: 2}
		if cluster.Info() != want || cluster.Disposable() {
			t.Errorf("got %+v, want %+v", cluster.Info(), want)
		}
		own, err := cluster.Kubeconfig()
		check(t, err)
		if bytes.Contains(own, []byte("expired-token")) || !bytes.Contains(own, []byte("certificate-authority-data")) {
			t.Error("its kubeconfig holds another user, or does not stand alone")
		}
		check(t, cluster.Close(t.Context()))
	}

	var said string
	_, err = existing.Open(t.Context(), clusters.Spec{Context: "guest"}, clusters.Options{Progress: func(line string) { said = line }})
	if err != nil || !strings.Contains(said, "no right to list the nodes") {
		t.Errorf("a user without rights: %v, %q", err, said)
	}
	_, err = existing.Open(t.Context(), clusters.Spec{Kubeconfig: path}, clusters.Options{})
	if !errors.Is(err, clusters.ErrUnavailable) || !strings.Contains(err.Error(), "credentials are refused") {
		t.Errorf("a bad token: %v", err)
	}
	if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
		t.Error("the kubeconfig was edited")
	}
	t.Run("OIDC", func(t *testing.T) { checkOIDC(t, source) })
}

func TestNoUsefulAnswerIsUnavailable(t *testing.T) {
	t.Parallel()
	for want, handler := range map[string]http.HandlerFunc{
		"refused":                     nil,
		"deadline exceeded":           func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"not a Kubernetes API server": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
	} {
		server := httptest.NewServer(handler)
		limit := time.Minute
		if handler == nil {
			server.Close()
		} else if want == "deadline exceeded" {
			limit = 100 * time.Millisecond
		}
		path := filepath.Join(t.TempDir(), "config")
		check(t, os.WriteFile(path, fmt.Appendf(nil,
			"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL), 0o600))
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		_, err := existing.Open(ctx, clusters.Spec{Kubeconfig: path}, clusters.Options{})
		if !errors.Is(err, clusters.ErrUnavailable) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), server.URL) {
			t.Errorf("want %q, got %v", want, err)
		}
		cancel()
		server.Close()
	}
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	for want, spec := range map[string]clusters.Spec{
		"never taken by default": {},
		"no room":                {InCluster: true, Context: "a"},
		"nowhere.yaml":           {Kubeconfig: "testdata/nowhere.yaml"},
		"no current context":     {Kubeconfig: "testdata/two-contexts.yaml"},
	} {
		_, err := existing.Open(t.Context(), spec, clusters.Options{})
		if err == nil || errors.Is(err, clusters.ErrUnavailable) || !strings.Contains(err.Error(), want) {
			t.Errorf("want bad input with %q, got %v", want, err)
		}
	}
}

func TestInClusterOutsideAPod(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	if _, err := existing.Open(t.Context(), clusters.Spec{InCluster: true}, clusters.Options{}); !errors.Is(err, clusters.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}
