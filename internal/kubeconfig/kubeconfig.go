// Package kubeconfig reads the one context that a cluster spec names.
package kubeconfig

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// Load returns a kubeconfig that holds only the spec's context, with the certificates inline.
func Load(spec clusters.Spec) (*clientcmdapi.Config, error) {
	named := spec.Kubeconfig != "" || spec.Context != ""
	switch {
	case spec.InCluster && named:
		return nil, errors.New("inCluster leaves no room for a kubeconfig or context")
	case spec.InCluster:
		return inCluster()
	case !named:
		return nil, errors.New("an existing cluster needs a kubeconfig, a context or inCluster; the current context is never taken by default")
	}
	config, err := read(spec.Kubeconfig)
	if err == nil {
		err = narrow(config, spec.Context)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", strings.TrimSpace("kubeconfig "+spec.Kubeconfig), err)
	}
	return config, nil
}

func read(path string) (*clientcmdapi.Config, error) {
	if path == "" {
		rules := clientcmd.NewDefaultClientConfigLoadingRules()
		rules.MigrationRules = nil // they write to the home folder
		return rules.Load()
	}
	data, err := userfile.Read(path)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.Load(data)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	return config, clientcmd.ResolveConfigPaths(config, dir)
}

func narrow(config *clientcmdapi.Config, context string) error {
	config.CurrentContext = cmp.Or(context, config.CurrentContext)
	if config.Contexts[config.CurrentContext] == nil {
		known := "it has no contexts"
		if len(config.Contexts) > 0 {
			known = "it has " + strings.Join(slices.Sorted(maps.Keys(config.Contexts)), ", ")
		}
		if config.CurrentContext == "" {
			return fmt.Errorf("no current context, so name one: %s", known)
		}
		return fmt.Errorf("no context %q: %s", config.CurrentContext, known)
	}
	if err := clientcmdapi.MinifyConfig(config); err != nil {
		return err
	}
	if Server(config) == "" {
		return fmt.Errorf("context %q names no server", config.CurrentContext)
	}
	return clientcmdapi.FlattenConfig(config)
}

// inCluster names the token by its file, which the kubelet keeps fresh.
func inCluster() (*clientcmdapi.Config, error) {
	pod, err := rest.InClusterConfig()
	if err != nil {
		return nil, fmt.Errorf("%w: inCluster works only in a pod with a service account: %w", clusters.ErrUnavailable, err)
	}
	const name = "in-cluster"
	return &clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: pod.Host, CertificateAuthority: pod.CAFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {TokenFile: pod.BearerTokenFile}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, nil
}

func currentCluster(config *clientcmdapi.Config) *clientcmdapi.Cluster {
	if context := config.Contexts[config.CurrentContext]; context != nil {
		return config.Clusters[context.Cluster]
	}
	return nil
}

// Server returns the address of the current context's cluster, if it has one.
func Server(config *clientcmdapi.Config) string {
	if cluster := currentCluster(config); cluster != nil {
		return cluster.Server
	}
	return ""
}

// SameAccess reports whether config reaches the same server, as the same user, as other does.
// Only client certificates are compared, as Plimsoll's own clusters use them.
func SameAccess(config *clientcmdapi.Config, other *rest.Config) bool {
	cluster := currentCluster(config)
	if cluster == nil || cluster.Server != other.Host || !bytes.Equal(cluster.CertificateAuthorityData, other.CAData) {
		return false
	}
	user := config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo]
	return user != nil && user.Impersonate == "" && len(other.CertData) > 0 && bytes.Equal(user.ClientCertificateData, other.CertData)
}
