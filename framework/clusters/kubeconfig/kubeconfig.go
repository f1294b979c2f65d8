// Package kubeconfig reads the one context that a cluster spec names.
package kubeconfig

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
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
// The spec's Kubeconfig may be a list, as $KUBECONFIG may.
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
		err = keepOnlyContext(config, spec.Context)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", strings.TrimSpace("kubeconfig "+spec.Kubeconfig), err)
	}
	return config, nil
}

// files returns the one file of that name, or else takes the name for a list like $KUBECONFIG's.
func files(name string) []string {
	if _, err := os.Stat(name); err == nil {
		return []string{name}
	}
	return slices.DeleteFunc(filepath.SplitList(name), func(file string) bool { return file == "" })
}

// Absolute makes a kubeconfig's path absolute, or each path of a list.
func Absolute(name string) string {
	list := files(name)
	for i, file := range list {
		if absolute, err := filepath.Abs(file); err == nil {
			list[i] = absolute
		}
	}
	return cmp.Or(strings.Join(list, string(filepath.ListSeparator)), name)
}

// read merges files as kubectl does: the first to set an entry wins, and those that do not exist are passed over.
func read(name string) (*clientcmdapi.Config, error) {
	list := files(cmp.Or(name, os.Getenv(clientcmd.RecommendedConfigPathEnvVar), clientcmd.RecommendedHomeFile))
	var merged *clientcmdapi.Config
	missing := errors.New("it names no file")
	for _, path := range slices.Backward(list) {
		config, err := readFile(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			missing = err
		case err != nil && len(list) > 1:
			return nil, fmt.Errorf("%s: %w", path, err)
		case err != nil:
			return nil, err
		case merged == nil:
			merged = config
		default:
			maps.Copy(merged.Clusters, config.Clusters)
			maps.Copy(merged.AuthInfos, config.AuthInfos)
			maps.Copy(merged.Contexts, config.Contexts)
			merged.CurrentContext = cmp.Or(config.CurrentContext, merged.CurrentContext)
		}
	}
	if merged == nil {
		return nil, missing
	}
	return merged, nil
}

func readFile(path string) (*clientcmdapi.Config, error) {
	data, err := userfile.Read(path)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.Load(data)
	if err != nil {
		return nil, err
	}
	path, err = filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	for _, user := range config.AuthInfos {
		user.LocationOfOrigin = path
	}
	return config, clientcmd.ResolveConfigPaths(config, filepath.Dir(path))
}

func keepOnlyContext(config *clientcmdapi.Config, context string) error {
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
